"""The formats of an edge file. Each is a module with two functions, and an entry in `FORMATS`."""

from typing import Protocol

from gclfast.files.edge_list import EdgeList
from gclfast.files.formats import (
    apoc,
    array,
    cytoscape,
    gexf,
    gml,
    graphml,
    konect,
    matrix_market,
    movielens,
    neighbour_lists,
    node_link,
    pajek,
    parquet,
    plain_text,
    refused,
)
from gclfast.files.formats.edge_file import EdgeFile


class EdgeFormat(Protocol):
    def recognises(self, file: EdgeFile) -> bool: ...
    def read(self, file: EdgeFile) -> EdgeList: ...


# The first format that recognises a file reads it. Binary formats come first, because asking for
# the text of a binary file is an error. The last format takes any text.
FORMATS: tuple[EdgeFormat, ...] = (
    array,
    parquet,
    matrix_market,
    graphml,
    gexf,
    gml,
    pajek,
    node_link,
    refused,
    neighbour_lists,
    konect,
    movielens,
    apoc,
    cytoscape,
    plain_text,
)


def read_edge_file(file: EdgeFile) -> EdgeList:
    return next(each for each in FORMATS if each.recognises(file)).read(file)
