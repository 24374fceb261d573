"""Reads GML, through networkx."""

import re

from gclfast.files.edge_list import EdgeList
from gclfast.files.formats.edge_file import EdgeFile
from gclfast.files.formats.networks import from_parsed, parsing

_START = r"(?m)^[ \t]*graph\s*\["
_STRING = r'"[^"]*"'
# The groups are the digits and the exponent of a number such as 1e-05, and then NaN or Inf.
_ODD_NUMBER = r"(?<=\s)(?:([-+]?\d+)([eE][-+]?\d+)|(NaN|[-+]?Inf))(?=[\s\]])"


def recognises(file: EdgeFile) -> bool:
    return file.opening_has(_START.encode())


def read(file: EdgeFile) -> EdgeList:
    import networkx

    with parsing(file, "GML") as text:
        directed = re.search(r"[\s\[]directed\s+1\b", re.sub(_STRING, "", text)) is not None
        # networkx keeps repeated edges only in a multigraph, and their ends' order if directed.
        text = re.sub(_START, r"\g<0> multigraph 1 directed 1 ", text, count=1)
        text = re.sub(f"{_STRING}|{_ODD_NUMBER}", _respelled, text)
        graph = networkx.parse_gml(text.split("\n"), label=None)
    return from_parsed(file, graph, directed)


def _respelled(found: re.Match[str]) -> str:
    """networkx reads 1e-05 as 1 followed by a key, and knows NaN only in capitals."""
    digits, exponent, word = found.groups()
    if digits:
        return f"{digits}.0{exponent}"
    return word.upper() if word else found[0]
