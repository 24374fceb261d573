"""Reads a table of edges in text or in a workbook, as people and their tools write it."""

import re

from gclfast.errors import InputError, option
from gclfast.files.edge_list import EdgeList
from gclfast.files.formats.edge_file import EdgeFile
from gclfast.files.formats.table import edges_in_table
from gclfast.files.tables.delimited import UnevenRows
from gclfast.files.tables.text import text_table


def recognises(file: EdgeFile) -> bool:
    return True


def read(file: EdgeFile) -> EdgeList:
    try:
        table = text_table(file.path, _with_plain_weights(with_plain_ends(file.text)), file.context)
    except UnevenRows as error:
        lists = option("edge_format", "adjacency-list")
        hint = f"Only if each line is a node and all its neighbours, pass {lists}."
        raise InputError(f"{error} {hint}") from error
    return edges_in_table(table, file.options)


def with_plain_ends(text: bytes) -> bytes:
    """Make cells of networkx's nodes such as `(0, 1)`, and of MovieLens' `1::7::5`."""
    if re.match(rb"\d+::\d+", text):
        return text.replace(b"::", b"\t")
    tuples = re.search(rb"(?m)^\([^()\n,]*, [^()\n]*\)\s\(", text[:4096])
    return re.sub(rb'\([^()\n"]*\)', rb'"\g<0>"', text) if tuples else text


def _with_plain_weights(text: bytes) -> bytes:
    """Make a column of the `{'weight': 2}` that networkx writes."""
    if not re.match(rb"(#[^\n]*\n)*[^\n{]*[ \t,]\{['}]", text[:65536]):
        return text
    attributes = rb"([ \t,])(\{['}][^\n]*)"
    if b"'weight': " not in text:
        return re.sub(attributes, b"", text)

    def weight(tail: re.Match[bytes]) -> bytes:
        found = re.search(rb"'weight': (?:np\.\w+\()?([^,})]+)", tail[2])
        return tail[1] + (found[1] if found else b"nan")

    return re.sub(attributes, weight, text)
