"""A format that declares direction reports it, and each format keeps the order of the ends."""

import networkx as nx
import pytest

from gclfast import TextFormat
from gclfast.files.edges import read_edges
from gclfast.files.options import ReadOptions
from support.samples import put

GML = 'graph [ {} label "x directed 1" node [ id 1 ] node [ id 2 ] edge [ source 2 target 1 ] ]'
NODES = '<node id="1"/><node id="2"/>'
GRAPHML = f'<graphml><graph {{}}>{NODES}<edge source="2" target="1" {{}}/></graph></graphml>'
GEXF = (
    '<gexf xmlns="http://www.gexf.net/1.2draft" version="1.2"><graph {}>'
    f'<nodes>{NODES}</nodes><edges><edge id="0" source="2" target="1" {{}}/></edges></graph></gexf>'
)
MATRIX = "%%MatrixMarket matrix coordinate pattern {}\n2 2 1\n2 1\n"


def read(source):
    (edges,) = read_edges([source], TextFormat(), ReadOptions(), [], True)
    ids = edges.ids.to_pylist()
    return edges.directed, sorted(ids[u] + ids[v] for u, v in edges.pairs.T)


@pytest.mark.parametrize(
    ("text", "directed"),
    [
        (GML.format("directed 1"), True),
        (GML.format("directed 0"), False),
        (GML.format(""), False),
        (GRAPHML.format('edgedefault="directed"', ""), True),
        (GRAPHML.format('edgedefault="undirected"', ""), False),
        (GRAPHML.format('edgedefault="undirected"', 'directed="false"'), False),
        (GEXF.format('defaultedgetype="directed"', ""), True),
        (GEXF.format('defaultedgetype="undirected"', 'type="undirected"'), False),
        (GEXF.format("", ""), False),
        ("*Vertices 2\n*Arcs\n2 1\n", True),
        ("*Vertices 2\n*Arcs\n*Edges\n2 1\n", False),
        (MATRIX.format("general"), True),
        (MATRIX.format("symmetric"), False),
        ("% asym unweighted\n2 1\n", True),
        ("% sym unweighted\n2 1\n", False),
        ("from,to\n2,1\n", None),
    ],
)
def test_a_file_says_whether_it_is_directed(text, directed):
    assert read(put("e", text)) == (directed, ["21"])


def test_an_edge_among_pajeks_arcs_leads_both_ways():
    text = "*Vertices 3\n*Arcslist\n3 1\n*Edges\n1 2\n"
    assert read(put("e", text)) == (True, ["12", "21", "31"])


def test_the_class_of_a_networkx_graph_says_whether_it_is_directed():
    assert read(nx.DiGraph([(1, 3), (2, 1)])) == (True, ["13", "21"])
    assert read(nx.Graph([(2, 1)])) == (False, ["21"])
