"""The likeliest new neighbours of each node."""

from typing import TYPE_CHECKING

from gclfast.data.items import Items
from gclfast.errors import InputError
from gclfast.models.embedder import AnyEmbedder
from gclfast.pipeline.answers.base import Answer, AnswerOptions, search_remark
from gclfast.runtime.typing import Json

if TYPE_CHECKING:
    from pandas import DataFrame

    from gclfast.answers.embeddings import Embeddings


class LinksAnswer(Answer):
    file, is_top_list, task = "links.csv", True, "links"

    def check(self, items: Items, model: AnyEmbedder) -> None:
        if items.adjacency is None:
            raise InputError(
                "Links join the nodes of one graph, and these are whole graphs. Drop links."
            )

    def find(
        self, embeddings: "Embeddings", model: AnyEmbedder, options: AnswerOptions
    ) -> "DataFrame":
        return embeddings.suggest_links(options.top, side=options.link_side)

    def remark(self, facts: Json, metrics: Json) -> str:
        return search_remark(facts)
