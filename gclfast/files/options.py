"""Declares what a user can say about the files, where the files themselves leave a doubt.

Each option is one field here. The readers' keywords, their docstrings, the flags of the commands
and the options that a model remembers all follow from the fields.
"""

import inspect
import numbers
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from enum import Enum
from typing import Any, Literal, NamedTuple, TypeVar

from gclfast.data.edges import SIDES
from gclfast.data.labels import LABEL_KINDS
from gclfast.errors import InputError, option, python_or_command, require_choice, require_integer
from gclfast.runtime.typing import Json

TABLES, COLLECTION_TABLES = ("edges", "features", "labels"), ("graphs", "features", "labels")
SEPARATORS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
DECIMAL_MARKS = {"point": ".", "comma": ","}
EDGE_FORMATS = ("list", "matrix", "adjacency-list", "sif")
ID_KINDS = ("text", "numbers")
NO_COLUMN = "none"
# Each of these options declares that its columns hold this.
DECLARING = {"categorical": "categories", "text_columns": "text", "number_columns": "numbers"}
FEATURE_OPTIONS = (*DECLARING, "drop_columns")

Reader = Literal["graph", "collection"]
_BOTH: tuple[Reader, ...] = ("graph", "collection")
_Function = TypeVar("_Function", bound=Callable[..., Any])


class ValueKind(Enum):
    """What an option takes. Each value is the annotation that the readers' signatures show."""

    COLUMN = "str | int | None"
    COLUMNS = "Sequence[str | int]"
    CHOICE = "str | None"
    IDS = "str | os.PathLike[str] | int | None"
    SWITCH = "bool"
    YES_OR_NO = "bool | None"


class Option(NamedTuple):
    """The declaration of one field of `ReadOptions`."""

    kind: ValueKind
    help: str
    collection_help: str | None = None  # It replaces `help` where whole graphs are read.
    choices: Sequence[str] = ()
    readers: Sequence[Reader] = _BOTH
    embed: Sequence[Reader] = _BOTH  # `gclfast embed` has the flag for these readers.
    remembered: bool = False  # A model keeps the value, and reads new files with it.

    @property
    def default(self) -> object:
        return {ValueKind.COLUMNS: (), ValueKind.SWITCH: False}.get(self.kind)

    def help_for(self, reader: Reader) -> str:
        if reader == "collection" and self.collection_help:
            return self.collection_help
        return self.help


def _option(kind: ValueKind, description: str, **details: Any) -> Any:
    declared = Option(kind, description, **details)
    return field(default=declared.default, metadata={"option": declared})


@dataclass(frozen=True)
class ReadOptions:
    """Holds the readers' keywords as flags give them: the column 3 becomes the text "3"."""

    graph_column: str | None = _option(
        ValueKind.COLUMN,
        "the graph of each edge; a name such as graph or graph_id is found",
        readers=["collection"],
        remembered=True,
    )
    smiles_column: str | None = _option(
        ValueKind.COLUMN,
        "the molecules, which are read through RDKit; the name smiles is found",
        readers=["collection"],
        remembered=True,
    )
    id_column: str | None = _option(
        ValueKind.COLUMN,
        "the nodes' ids, in each table that has this column",
        collection_help="the ids of the molecules, or those of the nodes in the features",
        remembered=True,
    )
    source_column: str | None = _option(ValueKind.COLUMN, "one end of each edge", remembered=True)
    target_column: str | None = _option(ValueKind.COLUMN, "the other end", remembered=True)
    weight_column: str | None = _option(
        ValueKind.COLUMN,
        "the edges' weights, or none; the name weight is found, as are a matrix's entries",
        readers=["graph"],
        remembered=True,
    )
    relation_column: str | None = _option(
        ValueKind.COLUMN,
        "the edges' relations, or none; the middle of a triple is found",
        readers=["graph"],
        remembered=True,
    )
    time_column: str | None = _option(
        ValueKind.COLUMN,
        "the edges' dates or times, so that links are learned from the latest ones",
        readers=["graph"],
        remembered=True,
    )
    type_column: str | None = _option(
        ValueKind.COLUMN,
        "the nodes' types, in the features, the labels or the nodes' attributes",
        readers=["graph"],
        remembered=True,
    )
    directed: bool | None = _option(
        ValueKind.YES_OR_NO,
        "whether the edges lead from their first end to their second. By default they do if the "
        "format or names such as payer,payee say so, or if some pairs occur both ways and some not",
        readers=["graph"],
        remembered=True,
    )
    label_column: str | None = _option(
        ValueKind.COLUMN,
        "the classes or numbers, in the labels, or else in the features or the nodes' attributes",
        collection_help="the graphs' classes or numbers, in the labels or else in another table",
    )
    split_column: str | None = _option(
        ValueKind.COLUMN,
        "the split (train, val or test), in the labels, the features or the nodes' attributes",
        collection_help="the split (train, val or test), in any table; the name split is found",
        embed=["collection"],
    )
    name_column: str | None = _option(
        ValueKind.COLUMN, "readable names, for the answers and the report", remembered=True
    )
    categorical: Sequence[str] = _option(
        ValueKind.COLUMNS,
        "features that hold categories, or lists of them; each becomes a feature",
        embed=["collection"],
    )
    text_columns: Sequence[str] = _option(
        ValueKind.COLUMNS, "features that hold free text", embed=[]
    )
    number_columns: Sequence[str] = _option(
        ValueKind.COLUMNS,
        "features that hold numbers, even if they look like ids; any word there counts as missing",
        embed=[],
    )
    drop_columns: Sequence[str] = _option(ValueKind.COLUMNS, "columns of the features to leave out")
    row_ids: str | None = _option(
        ValueKind.IDS,
        "for rows without ids: 0 or 1 (the first row's id), sorted, or a file of ids",
        readers=["graph"],
    )
    edge_format: str | None = _option(
        ValueKind.CHOICE,
        f"one of {', '.join(EDGE_FORMATS)}, if that is in doubt",
        choices=EDGE_FORMATS,
        readers=["graph"],
        remembered=True,
    )
    bipartite: bool | None = _option(
        ValueKind.YES_OR_NO,
        "whether the two ends of an edge are different nodes, even if they have one id; the ids "
        "then start with source: or target:. By default, ends that share no id are two sides",
        readers=["graph"],
        remembered=True,
    )
    label_kind: str | None = _option(
        ValueKind.CHOICE,
        "classes or numbers; by default, varied labels with fractions are numbers",
        choices=LABEL_KINDS,
        remembered=True,
    )
    id_kind: str | None = _option(
        ValueKind.CHOICE,
        "text, or numbers: whether the ids 007, 7 and 7.0 are different nodes, or one",
        choices=ID_KINDS,
        remembered=True,
    )
    scaffold_split: bool = _option(
        ValueKind.SWITCH,
        "split molecules 80/10/10, so that the test molecules have other scaffolds",
        readers=["collection"],
        embed=[],
    )
    keep_label_copies: bool = _option(
        ValueKind.SWITCH,
        "keep the features that equal the labels under another name",
        collection_help="keep the features that equal the labels under another name, or the split",
        embed=["collection"],
    )

    @classmethod
    def declared(cls, reader: Reader) -> dict[str, Option]:
        """Return the options that a reader takes, by their keywords."""
        options = {each.name: each.metadata["option"] for each in fields(cls)}
        return {name: each for name, each in options.items() if reader in each.readers}

    @classmethod
    def from_keywords(cls, reader: Reader, keywords: Mapping[str, object]) -> "ReadOptions":
        declared = cls.declared(reader)
        for name in keywords:
            if name not in declared:
                raise TypeError(f"read_{reader}() got an unexpected keyword argument {name!r}")
        return cls(**{name: _checked(name, declared[name], keywords[name]) for name in keywords})

    def named_columns(self) -> list[str]:
        """Return the values of the options that each name one column."""
        names = [
            each.name for each in fields(self) if each.metadata["option"].kind is ValueKind.COLUMN
        ]
        return [column for name in names if (column := getattr(self, name)) is not None]

    def remembered(self, reader: Reader) -> Json:
        """Return the options that a model keeps, with None for those that are not set."""
        declared = self.declared(reader)
        return {name: getattr(self, name) for name in declared if declared[name].remembered}

    def with_remembered(self, remembered: Mapping[str, Any]) -> "ReadOptions":
        """Fill in the options that are not set, from those that a model has kept."""
        unset = {name: value for name, value in remembered.items() if getattr(self, name) is None}
        return replace(self, **unset)


def _checked(name: str, declared: Option, value: object) -> Any:
    """Return a keyword's value in the form that its flag would give."""
    if value is None:
        return declared.default
    if declared.kind is ValueKind.SWITCH:
        return bool(value)
    if declared.kind is ValueKind.YES_OR_NO:
        if value not in (True, False):
            raise InputError(f"{name} must be True, False or None, got {value!r}.")
        return value
    if declared.kind is ValueKind.COLUMNS:
        if isinstance(value, str) or not isinstance(value, Iterable):
            return (_as_text(name, value),)
        return tuple(_as_text(name, each) for each in value)
    text = _as_text(name, value)
    if text and declared.choices:
        require_choice(option(name), text, declared.choices)
    return text


def _as_text(keyword: str, reference: object) -> str:
    if isinstance(reference, (str, os.PathLike)):
        return os.fspath(reference)
    if isinstance(reference, numbers.Integral) and not isinstance(reference, bool):
        return str(reference)
    raise InputError(f"{keyword} takes a name or a whole number, got {reference!r}.")


def _with_entries(docstring: str | None, before: str, descriptions: Mapping[str, str]) -> str:
    """Add entries to the `Args` of a docstring. Python's -OO leaves no docstrings."""
    entries = "".join(
        f"    {name}: {text[0].upper()}{text[1:]}.\n" for name, text in descriptions.items()
    )
    return inspect.cleandoc(docstring or "").replace(before, entries + before, 1)


def shows_options(reader: Reader) -> Callable[[_Function], _Function]:
    """Spell out a reader's `**options` in its signature and docstring, ahead of `formats`."""

    def show(function: _Function) -> _Function:
        declared, signature = ReadOptions.declared(reader), inspect.signature(function)
        *parameters, _ = signature.parameters.values()
        keyword, place = inspect.Parameter.KEYWORD_ONLY, [*signature.parameters].index("formats")
        parameters[place:place] = [
            inspect.Parameter(name, keyword, default=each.default, annotation=each.kind.value)
            for name, each in declared.items()
        ]
        vars(function)["__signature__"] = signature.replace(parameters=parameters)
        descriptions = {name: each.help_for(reader) for name, each in declared.items()}
        function.__doc__ = _with_entries(function.__doc__, "    formats:", descriptions)
        return function

    return show


def _text_field(description: str, kind: type = str, readers: Sequence[Reader] = _BOTH) -> Any:
    return field(default=None, metadata={"help": description, "kind": kind, "readers": readers})


@dataclass(frozen=True)
class TextFormat:
    """Says how one file is written. Whatever is left as None is worked out from the file.

    Args:

    Example:
        >>> gclfast.TextFormat(separator="tab", header=False).separator
        '\\t'
    """

    separator: str | None = _text_field(f"one character, or one of {', '.join(SEPARATORS)}")
    header: bool | None = _text_field("whether the first row names the columns", bool)
    skip_rows: int | None = _text_field("the number of lines above the table", int)
    decimal: str | None = _text_field("the decimal mark: point or comma")
    comment: str | None = _text_field(
        "the character that starts a comment line, or none, which also keeps a footer"
    )
    encoding: str | None = _text_field("the name of a Python codec, such as utf-8 or cp1251")
    sheet: str | None = _text_field(
        "the name of a workbook's sheet, or of an array in a .npz or .mat file"
    )
    side: str | None = _text_field(
        "the side of a bipartite graph that the file describes: source or target", readers=["graph"]
    )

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


TextFormat.__doc__ = _with_entries(
    TextFormat.__doc__,
    "\nExample:",
    {each.name: each.metadata["help"] for each in fields(TextFormat)},
)


def text_option(name: str, value: object = None) -> str:
    """Name a field of `TextFormat` as the user would give it."""
    python = f"TextFormat({name}={'...' if value is None else repr(value)})"
    return python_or_command(python=python, command=option(name, "'#'" if value == "#" else value))


def formats_by_table(
    formats: Mapping[str, TextFormat] | None, tables: Sequence[str]
) -> dict[str, TextFormat]:
    for table in formats or ():
        require_choice("A key of formats", table, tables)
    return dict.fromkeys(tables, TextFormat()) | dict(formats or {})
