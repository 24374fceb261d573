"""The most similar others of each item."""

from typing import TYPE_CHECKING

from gclfast.models.embedder import AnyEmbedder
from gclfast.pipeline.answers.base import Answer, AnswerOptions, search_remark
from gclfast.runtime.typing import Json

if TYPE_CHECKING:
    from pandas import DataFrame

    from gclfast.answers.embeddings import Embeddings


class SimilarAnswer(Answer):
    file, is_top_list = "similar.csv", True

    def find(
        self, embeddings: "Embeddings", model: AnyEmbedder, options: AnswerOptions
    ) -> "DataFrame":
        return embeddings.similar(k=options.top)

    def remark(self, facts: Json, metrics: Json) -> str:
        return search_remark(facts)
