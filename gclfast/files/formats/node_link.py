"""Reads the node-link JSON of networkx and D3, through networkx."""

import json

from gclfast.errors import InputError
from gclfast.files.edge_list import EdgeList
from gclfast.files.formats.edge_file import EdgeFile
from gclfast.files.formats.networks import from_parsed, parsing


def recognises(file: EdgeFile) -> bool:
    return file.opening_has(rb'(?s)\A\s*\{.*"(nodes|links|edges)"\s*:\s*\[\s*\{')


def read(file: EdgeFile) -> EdgeList:
    import networkx

    with parsing(file, "node-link JSON") as text:
        content = json.loads(text)
        nodes, links = content["nodes"], content["links" if "links" in content else "edges"]
        # Versions of networkx differ in the key. It keeps repeats and order only in this class.
        given = {"nodes": nodes, "links": links, "edges": links}
        graph = networkx.node_link_graph(given, directed=True, multigraph=True)
    if len(graph) != len(nodes):
        raise InputError(
            f"{file.path} lists {len(nodes):,} nodes, but its ids and links name {len(graph):,}. "
            "Give each node its own id, and use those ids in the links."
        )
    return from_parsed(file, graph, bool(content.get("directed")))
