"""Reads a table of edges in text or in a workbook, as people and their tools write it."""

import re
from dataclasses import replace

from gclfast.errors import InputError, option
from gclfast.files.edge_list import EdgeList
from gclfast.files.formats.edge_file import EdgeFile
from gclfast.files.formats.table import edges_in_table
from gclfast.files.tables.delimited import UnevenRows
from gclfast.files.tables.text import text_table

_DICTIONARIES = rb"\A(#[^\n]*\n)*[^\n{]*[ \t,]\{['}]"


def recognises(file: EdgeFile) -> bool:
    return True


def read(file: EdgeFile, ends_come_first: bool = False) -> EdgeList:
    has_dictionaries = file.opening_has(_DICTIONARIES)
    text = with_plain_ends(file.text)
    try:
        table = text_table(
            file.path, _with_plain_weights(text) if has_dictionaries else text, file.context
        )
    except UnevenRows as error:
        lists = option("edge_format", "adjacency-list")
        hint = f"Only if each line is a node and all its neighbours, pass {lists}."
        raise InputError(f"{error} {hint}") from error
    options = file.options
    if (ends_come_first or has_dictionaries) and not (options.source_column or table.named):
        options = replace(options, source_column="1", target_column="2")
    edges = edges_in_table(table, options)
    if has_dictionaries and not table.named and len(edges.values.names) == 3:
        return edges._replace(weights_column=2)
    return edges


def with_plain_ends(text: bytes) -> bytes:
    """Make cells of networkx's nodes such as `(0, 1)`."""
    tuples = re.search(rb"(?m)^\([^()\n,]*, [^()\n]*\)\s\(", text[:4096])
    return re.sub(rb'\([^()\n"]*\)', rb'"\g<0>"', text) if tuples else text


def _with_plain_weights(text: bytes) -> bytes:
    """Make a column of the `{'weight': 2}` that networkx writes."""
    attributes = rb"([ \t,])(\{['}][^\n]*)"
    if b"'weight': " not in text:
        return re.sub(attributes, b"", text)

    def weight(tail: re.Match[bytes]) -> bytes:
        found = re.search(rb"'weight': (?:np\.\w+\()?([^,})]+)", tail[2])
        return tail[1] + (found[1] if found else b"nan")

    return re.sub(attributes, weight, text)
