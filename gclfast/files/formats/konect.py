"""Reads KONECT's files: a table of edges whose first line says what kind of graph it is."""

from gclfast.files.edge_list import EdgeList, with_sides
from gclfast.files.formats import plain_text
from gclfast.files.formats.edge_file import EdgeFile


def recognises(file: EdgeFile) -> bool:
    return file.opening_has(rb"\A%\s*(bip|sym|asym)\s")


def read(file: EdgeFile) -> EdgeList:
    edges = plain_text.read(file, ends_come_first=True)
    if len(edges.values.names) > 2 and not file.opening_has(rb"\A%\s*\w+\s+(unweighted|dynamic)"):
        edges = edges._replace(weights_column=2)
    if not file.opening_has(rb"\A%\s*bip"):
        return edges._replace(directed=file.opening_has(rb"\A%\s*asym"))
    # Sides that share no id are apart already, and keep their ids.
    if file.options.bipartite is None and len(edges.ids_at_both_ends()):
        return with_sides(edges)
    return edges
