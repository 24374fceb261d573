"""The community of each item."""

from typing import TYPE_CHECKING

from gclfast.models.embedder import AnyEmbedder
from gclfast.pipeline.answers.base import Answer, AnswerOptions, Headline
from gclfast.runtime.typing import Json

if TYPE_CHECKING:
    from pandas import DataFrame

    from gclfast.answers.embeddings import Embeddings


class CommunitiesAnswer(Answer):
    file = "communities.csv"

    def find(
        self, embeddings: "Embeddings", model: AnyEmbedder, options: AnswerOptions
    ) -> "DataFrame":
        communities = embeddings.communities()
        frame = communities.reset_index()
        if embeddings.items.names is not None:
            frame["name"] = embeddings.items.names
        if embeddings.items.types is not None:
            frame["type"] = embeddings.items.types_of(slice(None))
        frame.attrs = communities.attrs
        return frame

    def remark(self, facts: Json, metrics: Json) -> str:
        if facts["modularity"] is None:
            return f"{facts['count']:,} found"
        return f"{facts['count']:,} found, modularity {facts['modularity']:.1f}%"

    def headline(self, facts: Json, noun: str) -> Headline | None:
        if facts["modularity"] is None:
            return None
        by_chance = facts["edges_inside"] - facts["modularity"]
        return Headline(
            f"{facts['edges_inside']:.0f}%",
            f"of the links stay within one of the {facts['count']:,} groups",
            f"Random groups like these would hold {by_chance:.0f}%.",
        )
