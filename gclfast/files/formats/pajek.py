"""Reads Pajek. networkx's reader needs a line for each vertex, and merges those of one label."""

from gclfast.data.limits import require_node_count
from gclfast.errors import InputError
from gclfast.files.edge_list import EdgeList
from gclfast.files.formats.edge_file import EdgeFile
from gclfast.files.formats.networks import from_parsed, parsing
from gclfast.files.tables.delimited import split_line
from gclfast.files.vocabulary import is_word

_SECTIONS = ("arcs", "edges", "arcslist", "edgeslist")
# These may stand only before any vertex has been declared.
_OPENING_SECTIONS = ("network", "vertices")
# A project file goes on with these, which are data about the network.
_PROJECT_SECTIONS = ("partition", "vector", "cluster", "permutation")


def recognises(file: EdgeFile) -> bool:
    return file.opening_has(rb"(?im)^[ \t]*\*vertices[ \t]+\d")


def read(file: EdgeFile) -> EdgeList:
    import networkx

    graph, section = networkx.MultiDiGraph(), ""
    arcs: list[tuple[int, int, object]] = []
    edges: list[tuple[int, int, object]] = []
    with parsing(file, "Pajek") as text:
        for number, line in enumerate(text.split("\n"), 1):
            cells, place = split_line(line, " "), f"{file.path}, line {number}"
            if not cells or cells[0].startswith("%"):
                continue
            if cells[0].startswith("*"):
                section = cells[0][1:].lower()
                if graph and section in _PROJECT_SECTIONS:
                    break
                if section not in _SECTIONS and (graph or section not in _OPENING_SECTIONS):
                    raise InputError(
                        f"{place}: {cells[0][:20]!r} is not read. Save one network, with *Edges "
                        "or *Arcs."
                    )
                if section == "vertices":
                    require_node_count(int(cells[1]), f"{file.path} declares")
                    graph.add_nodes_from(range(1, int(cells[1]) + 1))
                    if len(cells) > 2 and cells[2].isdecimal():  # So many are of the first mode.
                        modes = {node: int(node > int(cells[2])) for node in graph}
                        networkx.set_node_attributes(graph, modes, "bipartite")
                continue
            first, *others = _vertices(cells, section, len(graph), place)
            if section == "vertices":
                graph.nodes[first].update(_attributes(cells))
                continue
            weighted = not section.endswith("list") and len(cells) > 2 and not is_word(cells[2])
            found = arcs if section.startswith("arcs") else edges
            found += [(first, other, cells[2] if weighted else 1) for other in others]
    graph.add_weighted_edges_from([*arcs, *edges])
    if arcs:
        # Among arcs, an undirected edge leads both ways.
        graph.add_weighted_edges_from((v, u, weight) for u, v, weight in edges if u != v)
    return from_parsed(file, graph, directed=bool(arcs))


def _vertices(cells: list[str], section: str, count: int, place: str) -> list[int]:
    """Return the vertices that a line names: one, the two ends of an edge, or a whole list."""
    wanted = 1 if section == "vertices" else 2
    if section.endswith("list"):
        wanted = len(cells)
    vertices = [int(cell) for cell in cells[:wanted] if cell.isdecimal()]
    if len(vertices) < wanted or not all(1 <= vertex <= count for vertex in vertices):
        raise InputError(f"{place} needs vertices from 1 to {count:,}.")
    return vertices


def _attributes(cells: list[str]) -> dict[str, str]:
    """A vertex has its number, a label, two coordinates and a shape, and then names and values."""
    label = {"label": cells[1]} if len(cells) > 1 else {}
    return label | dict(zip(cells[5::2], cells[6::2], strict=False))
