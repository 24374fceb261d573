"""Reads GraphML, through networkx."""

import re
from xml.etree import ElementTree

from gclfast.errors import InputError
from gclfast.files.edge_list import EdgeList
from gclfast.files.formats.edge_file import EdgeFile
from gclfast.files.formats.networks import from_parsed, parsing

_NAMESPACE = "http://graphml.graphdrawing.org/xmlns"


def recognises(file: EdgeFile) -> bool:
    return file.opening_has(rb"(?s)\A\s*(?=<).*<graphml")


def read(file: EdgeFile) -> EdgeList:
    import networkx

    with parsing(file, "GraphML") as text:
        if _NAMESPACE not in text:
            text = text.replace("<graphml", f'<graphml xmlns="{_NAMESPACE}"', 1)
        root = ElementTree.fromstring(re.sub(r"(?i)>\s*(true|false)\s*<", r">\1<", text))
        if len(tops := root.findall("{*}graph")) != 1:
            raise InputError(f"{file.path} holds {len(tops)} graphs. Save one graph in the file.")
        top = tops[0]
        # networkx drops the graph inside a node, unless yEd shows it as an open group.
        for node in top.findall(".//{*}node"):
            node.attrib.pop("yfiles.foldertype", None)
            for inner in node.findall("{*}graph"):
                node.remove(inner)
                top.extend(part for part in inner if not part.tag.endswith("}data"))
        directed = top.get("edgedefault") == "directed"
        if not directed and top.find("{*}edge[@directed='true']") is None:
            # networkx keeps the order of an edge's ends only in a directed graph.
            top.set("edgedefault", "directed")
            for edge in top.findall("{*}edge"):
                edge.attrib.pop("directed", None)
        reader = networkx.GraphMLReader(force_multigraph=True)
        graph = next(reader(string=ElementTree.tostring(root, "unicode")))
    return from_parsed(file, graph, directed)
