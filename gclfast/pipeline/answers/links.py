"""The likeliest new neighbours of each node."""

from typing import TYPE_CHECKING

from gclfast.data.items import Items
from gclfast.errors import InputError
from gclfast.models.embedder import AnyEmbedder
from gclfast.pipeline.answers.base import Answer, AnswerOptions, Headline, search_remark
from gclfast.runtime.typing import Json

if TYPE_CHECKING:
    from pandas import DataFrame

    from gclfast.answers.embeddings import Embeddings


class LinksAnswer(Answer):
    file, is_top_list, task = "links.csv", True, "links"
    title = "Suggested links"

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
        if "popularity" not in facts:
            return search_remark(facts)
        own, popular = (f"{z['recall_at_10']:.1f}%" for z in (facts, facts["popularity"]))
        hidden = "the latest" if facts["hidden"] == "latest" else "hidden"
        kind = f" of the type {facts['type']}" if "type" in facts else ""
        tested = f"{facts['tested_nodes']:,} nodes{kind}"
        return f"on {hidden} edges of {tested}, recall at 10 {own}; popularity has {popular}"

    def headline(self, facts: Json, noun: str) -> Headline | None:
        if "popularity" not in facts:
            return None
        hidden = "latest" if facts["hidden"] == "latest" else "real"
        return Headline(
            f"{facts['recall_at_10']:.0f}%",
            f"of each {facts.get('type', noun)}'s {hidden} links, hidden as a test, were among its "
            "first 10 suggestions",
            f"Suggesting the most popular nodes finds {facts['popularity']['recall_at_10']:.0f}%.",
        )
