"""Reads GEXF, through networkx."""

import io
import re
from xml.etree import ElementTree

from gclfast.files.edge_list import EdgeList
from gclfast.files.formats.edge_file import EdgeFile
from gclfast.files.formats.networks import from_parsed, parsing

_NAMESPACE = "http://www.gexf.net/1.2draft"


def recognises(file: EdgeFile) -> bool:
    return file.opening_has(rb"(?s)\A\s*(?=<).*<gexf")


def read(file: EdgeFile) -> EdgeList:
    import networkx

    with parsing(file, "GEXF") as text:
        # networkx knows only some of the namespaces that Gephi's versions write.
        text = re.sub(r"https?://(www\.)?gexf\.net/1\.\d(draft)?", _NAMESPACE, text)
        root = ElementTree.fromstring(text)
        root.set("version", "1.2")
        default = root.find("{*}graph[@defaultedgetype='directed']") is not None
        edges = root.findall(".//{*}edge")
        kinds = [edge.get("type", "directed" if default else "undirected") for edge in edges]
        directed = default or "directed" in kinds
        # networkx keeps the order of an edge's ends only in a directed graph.
        for top in root.findall("{*}graph"):
            top.set("defaultedgetype", "directed")
        for edge, kind in zip(edges, kinds, strict=True):
            edge.set("type", "mutual" if directed and kind != "directed" else "directed")
            edge.set("weight", edge.get("weight", "1"))  # This is the format's default.
        graph = networkx.read_gexf(io.BytesIO(ElementTree.tostring(root)))
    return from_parsed(file, graph, directed)
