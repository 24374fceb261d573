"""Reads lines of a node and its neighbours. In SIF, a relation stands between them."""

import re

import numpy as np
from pyarrow import compute as pc

from gclfast.errors import InputError
from gclfast.files.edge_list import EdgeList, numbered
from gclfast.files.formats import plain_text
from gclfast.files.formats.edge_file import EdgeFile
from gclfast.files.tables import delimited
from gclfast.files.tables.table import Table

_SUFFIXES = {".adjlist": "adjacency-list", ".sif": "sif"}


def recognises(file: EdgeFile) -> bool:
    """The lines look like those of a table, so only the suffix or the user can tell."""
    if file.options.edge_format:
        return file.options.edge_format in _SUFFIXES.values()
    return file.suffix in _SUFFIXES and not file.options.source_column


def read(file: EdgeFile) -> EdgeList:
    is_sif = (file.options.edge_format or _SUFFIXES[file.suffix]) == "sif"
    cells, widths, lines = _rows(file, is_sif)
    if file.context.form.header:
        cells, widths, lines = cells[widths[0] :], widths[1:], lines[1:]
    starts = np.cumsum(widths) - widths
    heads, filled = np.repeat(starts, widths), np.asarray(pc.not_equal(cells, ""))
    column = np.arange(len(cells)) - heads
    if not file.options.edge_format:
        # A plain list of edges may merely have the suffix. No relation is also a node.
        linked = is_sif and pc.any(pc.is_in(cells.filter(column == 1), cells.take(starts))).as_py()
        if linked or (widths == 2).all():
            return plain_text.read(file)
    lacking = ~filled[starts]
    if is_sif:
        lacking |= np.add.reduceat(filled, starts, dtype=int) == 2
    if lacking.any():
        raise InputError(
            f"{file.path}, line {lines[lacking][0]} lacks an end of its edge. Complete it."
        )
    targets = filled & (column >= (2 if is_sif else 1))
    # The first cells are numbered once more, so that a node without neighbours is kept.
    ids, places = numbered([cells.take(heads[targets]), cells.filter(targets), cells.take(starts)])
    values = Table(file.path, [], [], file.notes)
    if is_sif:
        values = Table(file.path, ["relation"], [cells.take(heads[targets] + 1)], file.notes)
    values.note(f"each line is {'a node, a relation,' if is_sif else 'a node,'} and its neighbours")
    pairs, inferred = places[: -len(starts)].reshape(2, -1), not file.options.edge_format
    return EdgeList(ids, pairs, values, relation_column=0 if is_sif else None, is_inferred=inferred)


def _rows(file: EdgeFile, is_sif: bool) -> delimited.Rows:
    path, form, text = file.path, file.context.form, plain_text.with_plain_ends(file.text)
    text = delimited.without_first_lines(text, form.skip_rows or 0)
    delimited.require_short_lines(path, text)
    comment = form.comment or ("none" if is_sif else "#%")
    if comment != "none":
        text, _ = delimited.without_comments(text, f"[{re.escape(comment)}]".encode(), " ")
    if re.search(rb" \{['}]", text):
        raise InputError(f"{path} has attributes among its neighbours. Save it as an edge list.")
    unquoted = re.sub(rb'"[^"]*"', b"", text[:65536])
    marks = (mark for mark in ("\t" if is_sif else "\t,;") if mark.encode() in unquoted)
    # Some tools write a colon after the first node.
    text = re.sub(rb"(?m)^([^\s:]+):(?=\s)", rb"\1", text)
    return delimited.read_rows(path, text, form.separator or next(marks, " "))
