"""What an answer is. The rest of the package only loops over these."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from gclfast.data.items import Items
from gclfast.models.embedder import AnyEmbedder
from gclfast.runtime.typing import Json

if TYPE_CHECKING:
    from pandas import DataFrame

    from gclfast.answers.embeddings import Embeddings


class AnswerOptions(NamedTuple):
    top: int = 10
    link_side: str = "source"


class Headline(NamedTuple):
    """The one figure that the report leads with, in words for a reader who knows no statistics."""

    figure: str
    meaning: str  # It goes on from the figure.
    control: str  # It says what a simple rule would reach.


class Answer(ABC):
    """A table that is derived from embeddings. Only `file`, `find` and `remark` are required."""

    file: ClassVar[str]
    title: ClassVar[str | None] = None  # The report otherwise shows its name.
    is_top_list: ClassVar[bool] = False  # It has `top` rows for each item, which take memory.
    task: ClassVar[str | None] = None  # This task measures it, and so comes with it.

    def check(self, items: Items, model: AnyEmbedder) -> None:  # noqa: B027
        """Refuse, before training, data that has no such answer."""

    @abstractmethod
    def find(
        self, embeddings: "Embeddings", model: AnyEmbedder, options: AnswerOptions
    ) -> "DataFrame":
        """Return the table. Its `attrs` say how good it is, and go into the metrics."""

    @abstractmethod
    def remark(self, facts: Json, metrics: Json) -> str:
        """Put those `attrs` into words, for the terminal and the report."""

    def headline(self, facts: Json, noun: str) -> Headline | None:
        """Return None if nothing could be measured."""
        return None


def search_remark(facts: Json) -> str:
    if facts["search_recall"] is None:
        return "by an exact search"
    return f"by a search that finds {facts['search_recall']:.1%} of the exact answers"
