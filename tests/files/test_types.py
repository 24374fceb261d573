"""Several tables, or columns of types and relations, give a graph that knows them."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from gclfast import Graph, InputError, read_graph
from support.samples import as_text, dense, pairs_of, put

AUTHORS = "paper,author\n0,0\n0,1\n1,1\n2,2\n"
VENUES = "paper_id,venue_id\n0,0\n1,0\n2,1\n"


def types_of(graph):
    return dict(zip(graph.ids, np.array(graph.type_names)[graph.types], strict=True))


def test_the_headers_give_the_types_and_the_relations():
    graph = read_graph([put("a", AUTHORS), put("v", VENUES)])
    assert graph.relation_names == ("author-paper", "paper-venue")
    assert graph.ids.tolist() == sorted(graph.ids) and graph.node_count == 8
    assert all(id.startswith(f"{name}:") for id, name in types_of(graph).items())
    assert ("author:1", "paper:0") in pairs_of(graph) and graph.edge_count == 7


def test_ids_that_no_two_types_share_stay_as_they_are():
    put("a", "paper,author\np1,a1\np2,a1\n"), put("v", "venue,paper\nv1,p1\nv1,p2\n")
    expected = {"a1": "author", "p1": "paper", "p2": "paper", "v1": "venue"}
    assert types_of(read_graph(["a", "v"])) == expected


def test_tables_with_one_header_are_one_table():
    put("a", "from,to,weight\n1,2,5\n2,3,1\n"), put("b", "to,from\n1,3\n4,3\n")
    graph = read_graph(["a", "b"])
    assert graph.types is None and graph.relation_names == ("edges",)
    assert graph.ids[graph.edges.ends].T.tolist() == [[*pair] for pair in ("12", "23", "31", "34")]
    with pytest.raises(InputError, match="b, line 3: 'x' in column 'weight'"):
        read_graph(["a", put("b", "from,to,weight\n1,3,2\n3,4,x\n")])


def test_roles_are_relations_within_one_type():
    put("a", "payer,payee\n1,2\n2,3\n"), put("b", "follower,followee\n1,3\n3,4\n")
    graph = read_graph(["a", "b"])
    assert graph.relation_names == ("follower-followee", "payer-payee")
    assert graph.types is None and graph.is_directed and graph.ids.tolist() == [*"1234"]


def test_roles_take_the_one_type_that_has_their_ids():
    put("a", "paper,author\np1,a1\np2,a1\np3,a2\n"), put("c", "citing,cited\np1,p2\np2,p3\n")
    assert read_graph(["a", "c"]).relation_names == ("author-paper", "paper-citing-cited-paper")
    with pytest.raises(InputError, match=r"any of the types 'author', 'paper'.*author1,author2"):
        read_graph([put("a", AUTHORS), put("c", "citing,cited\n0,1\n1,2\n")])
    assert read_graph(["a", put("c", "paper1,paper2\n0,1\n1,2\n")]).node_count == 6


def test_each_type_has_its_own_columns_names_and_labels():
    put("p", "paper,title,size\n0,Tea,1\n1,Jam,2\n2,Pie,6\n3,Egg,3\n")
    put("w", "size,author_id,land\n10,0,no\n20,1,se\n60,2,no\n")
    put("l", "author,label\n0,x\n2,y\n")
    graph = read_graph([put("a", AUTHORS), put("v", VENUES)], ["p", "w"], "l", name_column="title")
    assert {name: table.width for name, table in graph.tables.items()} == {"author": 3, "paper": 1}
    rows = pd.DataFrame({"name": graph.names, "label": graph.labels}, graph.ids)
    assert rows.name["paper:3"] == "Egg" and rows.name["author:0"] == ""
    assert rows.label[rows.label >= 0].to_dict() == {"author:0": 0, "author:2": 1}
    with pytest.raises(InputError, match="no table of nodes has a column 'sise'"):
        read_graph(["a", "v"], ["p", "w"], drop_columns="sise")
    with pytest.raises(InputError, match="not clear which type column 'id' describes"):
        read_graph(["a", "v"], put("f", "id,x\n0,1\n1,2\n2,4\n"))


def test_one_table_of_edges_has_types_if_both_are_described():
    put("p", "paper,x\n0,1\n1,2\n2,6\n"), put("w", "author,y\n0,1\n1,5\n2,6\n")
    graph = read_graph(put("a", AUTHORS), ["p", "w"])
    assert graph.type_names == ("author", "paper") and graph.sides.tolist() == [1] * 3 + [0] * 3


def test_tables_of_one_type_add_rows_or_columns():
    put("e", "from,to\n1,2\n2,3\n"), put("f", "id,x\n1,1\n2,2\n"), put("g", "id,x\n3,6\n")
    graph = read_graph("e", ["f", "g", put("h", "id,y\n3,7\n1,5\n2,3\n")])
    assert dense(graph.features).tolist() == [[1, 5], [2, 3], [6, 7]]


def test_columns_of_types_and_of_relations():
    put("e", "from,to,how\na,b,likes\nb,c,Likes\nc,a,owns\n")
    put("f", "id,kind,x\na,user,1\nb,user,2\nc,item,4\n")
    graph = read_graph("e", "f", relation_column="how", type_column="kind")
    assert types_of(graph) == {"a": "user", "b": "user", "c": "item"}
    assert graph.relation_names == ("item-Likes-user", "item-owns-user", "user-Likes-user")
    assert graph.feature_names == ("x",)
    assert read_graph("e").relation_names == ("edges",)


@pytest.mark.parametrize("header", [[], [("head", "relation", "tail")]])
def test_the_middle_of_a_triple_is_its_relation(header):
    rows = [(f"p{k}", ["cites", "extends"][k % 2], f"p{(k + 1) % 8}") for k in range(8)]
    put("e", as_text([*header, *rows]))
    assert read_graph("e").relation_names == ("cites", "extends")
    assert read_graph("e", relation_column="none").relation_names == ("edges",)


RING = [(k, (k + 1) % 100) for k in range(100)]
BACK = [pair[::-1] for pair in RING]


@pytest.mark.parametrize(
    ("header", "rows", "directed"),
    [
        ("source,target", RING, False),
        ("source,target", RING + BACK, False),
        ("source,target", RING + BACK[:3], False),
        ("source,target", RING + BACK[3:], False),
        ("source,target", RING + BACK[:30], True),
        ("payer,payee", RING, True),
        ("from_account,to_account", RING, True),
        ("from_node,to_node", RING, False),
        ("employer_id,employee_id", RING, True),
        ("payer,payee", RING + BACK, False),
    ],
)
def test_what_counts_as_directed(header, rows, directed):
    graph = read_graph(put("e", as_text([header.split(","), *rows])))
    assert graph.is_directed == directed and graph.edge_count == 100
    assert not read_graph("e", directed=False).is_directed
    assert read_graph("e", directed=True).is_directed == (len(rows) < 200)


def test_a_class_or_a_format_declares_the_direction():
    nx.write_graphml(nx.DiGraph(RING), "g")
    assert read_graph("g").is_directed and Graph.from_networkx(nx.DiGraph(RING)).is_directed
    assert not Graph.from_networkx(nx.Graph(RING)).is_directed


def table(header, first, second):
    """Each end has 20 ids, with these prefixes."""
    rows = [(f"{first}{k}", f"{second}{(3 * k + 1) % 20}") for k in range(20)]
    return pd.DataFrame(rows, columns=header.split(","))


@pytest.mark.parametrize(
    ("tables", "types"),
    [
        ([("nameOrig,nameDest", "a", "a"), ("account,device", "a", "d")], "account device"),
        ([("home_team,away_team", "t", "t"), ("player,team", "p", "t")], "player team"),
        ([("user_id,follower_id", "", ""), ("user_id,post_id", "", "")], "post user"),
        ([("user_id_1,user_id_2", "", ""), ("users,item", "", "")], "item user"),
        ([("paper,reference", "p", "p"), ("paper,author", "p", "a")], "author paper"),
        ([("paper,reference", "", ""), ("paper,author", "", "")], "author paper reference"),
        ([("source_user,target_item", "", ""), ("source_user,target_user", "", "")], "item user"),
        ([("buyer,seller", "b", "s"), ("seller,product", "s", "p")], "buyer product seller"),
        ([("store,manager", "s", "m"), ("store,product", "s", "p")], "manager product store"),
        (
            [
                (":START_ID(Person),:END_ID(Movie)", "p", "m"),
                (":START_ID(Person),:END_ID(Person)", "p", "p"),
            ],
            "movie person",
        ),
    ],
)
def test_the_names_and_the_ids_together_give_the_types(tables, types):
    graph = read_graph([table(*each) for each in tables])
    assert graph.type_names == tuple(types.split()) and graph.node_count == 20 * len(types.split())
