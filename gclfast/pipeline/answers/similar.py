"""The most similar others of each item."""

from typing import TYPE_CHECKING

from gclfast.answers.agreement import agreement
from gclfast.models.embedder import AnyEmbedder
from gclfast.pipeline.answers.base import Answer, AnswerOptions, Headline, search_remark
from gclfast.runtime.typing import Json

if TYPE_CHECKING:
    from pandas import DataFrame

    from gclfast.answers.embeddings import Embeddings


class SimilarAnswer(Answer):
    file, is_top_list = "similar.csv", True
    title = "Similar items"

    def find(
        self, embeddings: "Embeddings", model: AnyEmbedder, options: AnswerOptions
    ) -> "DataFrame":
        frame = embeddings.similar(k=options.top)
        frame.attrs |= agreement(embeddings.search, embeddings.items)
        return frame

    def remark(self, facts: Json, metrics: Json) -> str:
        return search_remark(facts)

    def headline(self, facts: Json, noun: str) -> Headline | None:
        if "agreement" not in facts:
            return None
        sign = {
            "label": "has the same label",
            "range": "has a label in the same fifth of the values",
            "neighbour": "is linked to it, or shares a link with it",
        }[facts["agreement_in"]]
        return Headline(
            f"{facts['agreement']:.0f}%",
            f"of the time, a {noun}'s closest match {sign}",
            f"For a random one, that is {facts['agreement_by_chance']:.0f}%.",
        )
