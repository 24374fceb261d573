"""The edge file, in any format, as ids and pairs of positions among them."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from gclfast.errors import InputError
from gclfast.files import networks
from gclfast.files.content import as_utf8, read_bytes
from gclfast.files.header import Context
from gclfast.files.numbers import NotNumeric, Numbers
from gclfast.files.options import ColumnChoices, TextFormat
from gclfast.files.table import PARQUET, Table, read_table, text_table
from gclfast.files.vocabulary import end_positions, listed, name_key

_NOT_AN_END = (
    "id",
    "edge",
    "edgeid",
    "index",
    "row",
    "date",
    "time",
    "timestamp",
    "weight",
    "type",
)


class EdgeList(NamedTuple):
    ids: Any  # Arrow strings, each once.
    pairs: np.ndarray  # 2 x E positions in `ids`.
    weights: np.ndarray | None  # NaN where missing.
    attributes: Table | None = None  # Of the nodes in GML or GraphML, row for row with `ids`.
    first_id: int | None = None  # Where the format numbers the nodes itself.


def _require_list_shape(table: Table) -> None:
    rows, width = len(table), len(table.names)
    if width < 2:
        raise InputError(
            f"{table.path} has one column, but an edge needs two ids. If the columns were not "
            "recognised, name their separator with --separator."
        )
    square = rows > 4 and width - rows in (0, 1)
    if square or (rows <= 2 and width > 8 and not table.named):
        raise InputError(
            f"{table.path} has {rows} rows of {width} columns, like "
            f"{'an adjacency matrix' if square else 'a transposed edge list'}. Write one edge in "
            "each row, or pass --source-column and --target-column if it is so already."
        )


def _end_columns(table: Table, choices: ColumnChoices) -> tuple[int, int]:
    source, target = choices.source_column, choices.target_column
    if source is not None and target is not None:
        ends = table.require(source, "--source-column"), table.require(target, "--target-column")
        if ends[0] == ends[1]:
            raise InputError("--source-column and --target-column name the same column.")
        return ends
    if source is not None or target is not None:
        raise InputError("Pass --source-column and --target-column together.")
    if table.named and (named := end_positions(table.names)):
        return named
    _require_list_shape(table)
    free = list(range(len(table.names)))
    if len(free) > 2 and table.starts_with_row_numbers():
        free.remove(0)
    if len(free) > 2 and choices.weight_column is not None:
        free = [position for position in free if position != table.find(choices.weight_column)]
    if len(free) > 2 and any(
        name_key(table.names[position]) in _NOT_AN_END for position in free[:2]
    ):
        raise InputError(
            f"{table.path}: it is not clear which of {listed(table.names, 12)} hold the ends of an "
            "edge. Pass --source-column and --target-column."
        )
    return free[0], free[1]


def _weights(table: Table, position: int) -> np.ndarray:
    try:
        weights = Numbers(table, [position]).column(position)
    except NotNumeric as error:
        raise InputError(f"{error}. Correct it, or choose another --weight-column.") from error
    if (weights < 0).any():
        row = int((weights < 0).argmax())
        raise InputError(
            f"{table.place(row)}: the weight {weights[row]:g} is negative. Weights measure how "
            "strongly nodes are tied: remove such edges, or leave out --weight-column."
        )
    return weights


def _weights_of(table: Table, ends: tuple[int, ...], name: str | None, notes: list[str]) -> Any:
    used, weights = set(ends), None
    if name is not None:
        position = table.require(name, "--weight-column")
        if position in used:
            raise InputError(f"--weight-column: {table.title(position)} holds an end of each edge.")
        used.add(position)
        weights = _weights(table, position)
        notes.append(f"{table.path.name}: weights from {table.title(position)}")
    if ignored := [name for position, name in enumerate(table.names) if position not in used]:
        hint = "" if name is not None else " (--weight-column makes one the weights)"
        notes.append(f"{table.path.name}: ignored the edges' columns {listed(ignored)}{hint}")
    return weights


def _from_table(table: Table, choices: ColumnChoices, notes: list[str]) -> EdgeList:
    ends = _end_columns(table, choices)
    notes.append(f"{table.path.name}: edges from {table.title(ends[0])} to {table.title(ends[1])}")
    chunks = [chunk for position in ends for chunk in table.ids(position).chunks]
    ids = pa.chunked_array(chunks, pa.large_string())
    # Integers hash several times faster than text, and without leading zeros they are the same ids.
    if pc.all(pc.match_substring_regex(ids, r"^(0|[1-9][0-9]{0,17})$")).as_py():
        ids = ids.cast(pa.int64())
    coded = pc.dictionary_encode(ids.combine_chunks())
    weights = _weights_of(table, ends, choices.weight_column, notes)
    pairs = coded.indices.to_numpy().reshape(2, -1)
    return EdgeList(coded.dictionary.cast(pa.large_string()), pairs, weights)


def _from_network(network: networks.Network, choices: ColumnChoices, notes: list[str]) -> EdgeList:
    if choices.source_column is not None or choices.target_column is not None:
        raise InputError("--source-column and --target-column apply only to a table of edges.")
    weights = _weights_of(network.edge_attributes, (), choices.weight_column, notes)
    return EdgeList(network.ids, network.pairs, weights, network.node_attributes, network.first_id)


def read_edges(path: Path, form: TextFormat, choices: ColumnChoices, notes: list[str]) -> EdgeList:
    """The content decides the format, whatever the file is called."""
    names = choices.source_column, choices.target_column, choices.weight_column
    context = Context("edges", expected=[name for name in names if name is not None])
    content = read_bytes(path)
    if content.startswith(PARQUET):
        return _from_table(read_table(path, content, form, context, notes), choices, notes)
    content = as_utf8(path, content, form.encoding, notes)
    if (network := networks.read_network(path, content, choices.id_column, notes)) is not None:
        return _from_network(network, choices, notes)
    if re.match(rb'\s*(\{\s*"|\[\s*[\[{])', content):
        raise InputError(f"{path} is JSON. Write the edges as a table, one edge in each row.")
    table = text_table(path, content, form, context, notes)
    del content
    return _from_table(table, choices, notes)
