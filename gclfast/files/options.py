"""Holds what a user can say about the files, where the files themselves leave a doubt."""

import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields

from gclfast.data.labels import LABEL_KINDS
from gclfast.errors import InputError, option, require_choice, require_integer, worded
from gclfast.runtime.typing import Json

TABLES, COLLECTION_TABLES = ("edges", "features", "labels"), ("graphs", "features", "labels")
SEPARATORS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
DECIMAL_MARKS = {"point": ".", "comma": ","}
EDGE_FORMATS = ("list", "matrix", "adjacency-list", "sif")
SIDES = ("source", "target")


def text_option(name: str, value: object = None) -> str:
    """Name a field of `TextFormat` as the user would give it."""
    python = f"TextFormat({name}={'...' if value is None else repr(value)})"
    return worded(python=python, command=option(name, "'#'" if value == "#" else value))


@dataclass(frozen=True)
class TextFormat:
    """Says how one file is written. Whatever is left as None is worked out from the file.

    Args:
        separator: One character, or "tab", "semicolon", "pipe", "comma" or "space".
        header: Whether the first row names the columns.
        skip_rows: How many lines come before the table.
        decimal: "point" or "comma".
        comment: The character that starts a comment line, or "none".
        encoding: The name of a Python codec.
        sheet: The name of a workbook's sheet, or of an array in a .npz or .mat file.
        side: "source" or "target": the side of a bipartite graph that the file describes.

    Example:
        >>> gclfast.TextFormat(separator="tab", header=False).separator
        '\\t'
    """

    separator: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    decimal: str | None = None
    comment: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    side: str | None = None

    def __post_init__(self) -> None:
        if self.separator is not None:
            separator = "\t" if self.separator == "\\t" else self.separator
            if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
                require_choice(
                    f"{option('separator')}, if not one character,", separator, SEPARATORS
                )
            object.__setattr__(self, "separator", SEPARATORS.get(separator, separator))
        if self.decimal is not None and self.decimal not in DECIMAL_MARKS.values():
            require_choice(option("decimal"), self.decimal, DECIMAL_MARKS)
            object.__setattr__(self, "decimal", DECIMAL_MARKS[self.decimal])
        if self.skip_rows is not None:
            require_integer(option("skip_rows"), self.skip_rows, 0)
        require_choice(option("side"), self.side or "source", SIDES)
        comment = self.comment
        if comment not in (None, "none") and not (len(comment) == 1 and comment.isascii()):
            raise InputError(f"{option('comment')} takes one ASCII character or none: {comment!r}.")
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError) as error:
            rule = f"{option('encoding')} must name a text encoding, such as utf-8 or cp1251"
            raise InputError(f"{rule}; got {self.encoding!r}.") from error


def _as_text(keyword: str, reference: object) -> str:
    if isinstance(reference, (str, os.PathLike)):
        return os.fspath(reference)
    if isinstance(reference, numbers.Integral) and not isinstance(reference, bool):
        return str(reference)
    raise InputError(f"{keyword} takes a name or a whole number, got {reference!r}.")


@dataclass(frozen=True)
class Choices:
    """Holds the keywords of the readers as flags give them: the number 3 becomes the text "3"."""

    id_column: str | None = None
    source_column: str | None = None
    target_column: str | None = None
    weight_column: str | None = None
    label_column: str | None = None
    split_column: str | None = None
    categorical: Sequence[str] = ()
    drop_columns: Sequence[str] = ()
    row_ids: str | None = None
    edge_format: str | None = None
    bipartite: bool | None = None
    name_column: str | None = None
    label_kind: str | None = None
    graph_column: str | None = None
    smiles_column: str | None = None
    keep_label_copies: bool = False

    @classmethod
    def of(cls, *values: object, **named: object) -> "Choices":
        """Take what the user gave for the first fields, in their order, and for `named` ones."""
        given: Json = dict(zip((field.name for field in fields(cls)), values, strict=False)) | named
        for name, value in given.items():
            if name in ("categorical", "drop_columns"):
                several = isinstance(value, Iterable) and not isinstance(value, str)
                references = value if several else [] if value is None else [value]
                given[name] = tuple(_as_text(name, each) for each in references)
            elif value is not None and name not in ("bipartite", "keep_label_copies"):
                given[name] = _as_text(name, value)
        return cls(**given)

    def __post_init__(self) -> None:
        require_choice(option("edge_format"), self.edge_format or "list", EDGE_FORMATS)
        require_choice(option("label_kind"), self.label_kind or "classes", LABEL_KINDS)
        if self.bipartite not in (None, True, False):
            raise InputError(f"bipartite must be True, False or None, got {self.bipartite!r}.")


def formats_by_table(
    formats: Mapping[str, TextFormat] | None, tables: Sequence[str]
) -> dict[str, TextFormat]:
    for table in formats or ():
        require_choice("A key of formats", table, tables)
    return dict.fromkeys(tables, TextFormat()) | dict(formats or {})
