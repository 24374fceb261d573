"""Says how data was read, so that new files can be read alike. It holds no statistics."""

from dataclasses import dataclass, field

from gclfast.runtime.typing import Json


@dataclass(frozen=True, repr=False)
class Schema:
    """The columns that became features, and the options of the reader that found them.

    Attributes:
        names: The columns' names. This is None for a matrix, and empty without features.
        named: Whether those came from a header, and are not just positions.
        categorical: The names of the columns that are read as text, even if they look like numbers.
        table_width: The number of columns in that table, or in an array that lost some.
        unused_positions: Its columns that held neither ids nor features.
        read_with: The keywords of the reader that apply to new files too.
        feature_side: The side of a bipartite graph that the features described.
        two_sided: Whether the graph had two sides.
        tables: If the types of node had tables of their own, the schema of each.
        of_type: In those schemas, the type.
        headers: If there were several tables of edges, the two types that each header stood for.
        typed_ids: Whether the ids then started with their types.
    """

    names: tuple[str, ...] | None = None
    named: bool = False
    categorical: tuple[str, ...] = ()
    table_width: int | None = None
    unused_positions: tuple[int, ...] = ()
    read_with: Json = field(default_factory=dict)
    feature_side: str | None = None
    two_sided: bool = False
    tables: tuple["Schema", ...] = ()
    of_type: str | None = None
    headers: Json = field(default_factory=dict)
    typed_ids: bool = False

    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"
