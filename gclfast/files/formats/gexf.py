"""Reads GEXF, through networkx."""

import io
from xml.etree import ElementTree

from gclfast.files.edge_list import EdgeList
from gclfast.files.formats.edge_file import EdgeFile
from gclfast.files.formats.networks import from_parsed, parsing


def recognises(file: EdgeFile) -> bool:
    return file.opening_has(rb"(?s)\A\s*(?=<).*<gexf")


def read(file: EdgeFile) -> EdgeList:
    import networkx

    with parsing(file, "GEXF") as text:
        root = ElementTree.fromstring(text)
        directed = root.find("{*}graph[@defaultedgetype='directed']") is not None
        if not directed and root.find(".//{*}edge[@type='directed']") is None:
            # networkx keeps the order of an edge's ends only in a directed graph.
            for top in root.findall("{*}graph"):
                top.set("defaultedgetype", "directed")
            for edge in root.findall(".//{*}edge[@type='undirected']"):
                del edge.attrib["type"]
        graph = networkx.read_gexf(io.BytesIO(ElementTree.tostring(root)))
    return from_parsed(file, graph, directed)
