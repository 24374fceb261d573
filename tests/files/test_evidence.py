"""A file becomes the right graph, or its refusal names the flags that then give the right graph."""

import re

import networkx as nx
import numpy as np
import pytest

from gclfast import GclfastError, TextFormat, read_graph
from support.samples import as_text, dense, pairs_of, put

RING = [(f"p{k}", f"p{(k + 1) % 9}") for k in range(9)]
VERBS = ["cites", "extends"] * 5


def as_pairs(pairs):
    return sorted({tuple(sorted(map(str, pair))) for pair in pairs})


def triples(*header):
    return [*header, *((u, verb, v) for (u, v), verb in zip(RING, VERBS, strict=False))]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("e", as_text(triples(), "\t")),
        ("e", as_text(triples(("subject", "predicate", "object")), "\t")),
        ("e", as_text(triples(("drug_a", "interaction", "drug_b")))),
        ("e.sif", as_text(triples(), " ")),
        ("e", as_text([("Source", "Target", "Span"), *((*e, '"[1, 2]"') for e in RING)], " ")),
        ("e", as_text([(":START_ID(Paper)", "how", ":END_ID(Paper)"), *triples()])),
    ],
)
def test_the_ends_are_found_among_other_columns(name, text):
    assert pairs_of(read_graph(put(name, text))) == as_pairs(RING)


@pytest.mark.parametrize(
    ("rows", "ends"),
    [
        ([(500 + k, k, (k + 1) % 9) for k in range(9)], (2, 3)),
        ([(1000 + k // 2, k, (k + 1) % 9) for k in range(9)], (2, 3)),
        ([(f"c{k}", f"{'ab'[k % 2]}_of", f"n{k % 3}") for k in range(6)], (1, 3)),
        ([(k, k % 2, (k + 1) % 9) for k in range(9)], (1, 3)),
        ([(f"d{k // 2}", VERBS[k], f"s{k}") for k in range(10)], (1, 3)),
        ([(f"m{k}", k / 4 - 1, "CO" * k + "N") for k in range(6)], (1, 3)),
    ],
)
def test_a_column_that_does_not_look_like_an_end_is_asked_about(rows, ends):
    with pytest.raises(
        GclfastError, match=r"(?s)column 3: '.* --source-column and --target-column"
    ):
        read_graph(put("e", as_text(rows)))
    graph = read_graph("e", source_column=ends[0], target_column=ends[1])
    assert pairs_of(graph) == as_pairs((row[ends[0] - 1], row[ends[1] - 1]) for row in rows)


@pytest.mark.parametrize(
    "rows",
    [
        [(k, k + 1, 1 + k % 3) for k in range(12)],
        [(k, 0, 5) for k in range(1, 12)],
        [(f"u{k}", f"club{k % 2}", f"2020-01-{k + 10}") for k in range(12)],
        [(f"u{k}", f"club{k % 2}", k / 7) for k in range(12)],
        [(f"p{k}", f"25{k}.01") for k in range(9)],
        [(k, 1001 + k % 3, 1 + 7 * k % 20) for k in range(1, 21)],
        [(f"a{k}", f"0704.000{k}") for k in range(1, 9)],
    ],
)
def test_ordinary_lists_are_not_asked_about(rows):
    assert pairs_of(read_graph(put("e", as_text(rows)))) == as_pairs(row[:2] for row in rows)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("e", "gene,interaction,p\na,b,0.9\nb,c,0.8\nc,d,0.7\n"),
        ("e.sif", "a\tb\t0.5\nb\tc\t0.7\nc\td\t0.2\n"),
        ("e.sif", "a b\nb c\nc d\n"),
        ("e.adjlist", "source,target\na,b\nb,c\nc,d\n"),
        ("e.adjlist", "% made by hand\na: b\nc: b d\nd:\n"),
        ("e", "0,1\na,b\nb,c\nc,d\n"),
        ("e", "from,to,attributes\na,b,{}\nb,c,{}\nc,d,{}\n"),
    ],
)
def test_the_values_count_for_more_than_a_name(name, text):
    assert pairs_of(read_graph(put(name, text))) == as_pairs(["ab", "bc", "cd"])


def test_matrices_as_pandas_and_r_write_them():
    network = nx.lollipop_graph(4, 3)
    frame = nx.to_pandas_adjacency(network, dtype=int)
    frame.to_csv("e", index=False), frame.add_prefix("V").to_csv("r")
    for graph in (read_graph("e"), read_graph("r", edge_format="matrix")):
        assert pairs_of(graph) == as_pairs(network.edges)


@pytest.mark.parametrize(
    "text",
    [
        "0,1,0\n0,0,1\n1,0,0\n1,1,0\n",
        "site,bee,fly,ant\nrose,3,0,5\niris,0,2,0\nlily,4,0,0\nfig,0,0,7\nyew,0,0,0\n",
    ],
)
def test_an_incidence_matrix_is_never_taken_for_a_list(text):
    with pytest.raises(GclfastError, match="--edge-format matrix"):
        read_graph(put("e", text))
    assert read_graph("e", edge_format="matrix").edge_count == 5


def test_a_first_row_of_names_that_never_recur_is_not_dropped():
    with pytest.raises(GclfastError, match="--header edges=no"):
        read_graph(put("e", "ACE2,TMPRSS2\nIL6,STAT3\nMYC,MAX\n"))
    assert read_graph("e", formats={"edges": TextFormat(header=False)}).edge_count == 3


def test_nodes_that_are_tuples():
    grid = nx.grid_2d_graph(3, 2)
    nx.set_edge_attributes(grid, 2.0, "weight")
    for write in (nx.write_edgelist, nx.write_weighted_edgelist):
        write(grid, "e")
        assert pairs_of(read_graph("e")) == as_pairs(grid.edges)


PATH = np.diag([1.0, 3, 1, 1], 1) + np.diag([1.0, 3, 1, 1], -1)


@pytest.mark.parametrize("corner", ["", "name", None])
@pytest.mark.parametrize("size", [3, 5])
def test_a_matrix_with_names(corner, size):
    names, order = [*"edcba"][:size], np.roll(np.arange(size), 1)
    rows = [[names[k], *PATH[k, :size]] for k in order]
    text = as_text([[corner, *names], *rows])
    if corner is None:  # R leaves the corner out.
        text = " ".join(f'"{name}"' for name in names) + "\n" + as_text(rows, " ")
    graph = read_graph(put("e", text), weight_column="weight")
    expected = PATH[:size, :size][::-1, ::-1]
    np.testing.assert_allclose(dense(graph.adjacency), expected)


def test_a_bare_matrix_is_read_only_if_it_cannot_be_a_list():
    assert pairs_of(read_graph(put("e", as_text(PATH)))) == as_pairs(nx.path_graph(5).edges)
    with pytest.raises(GclfastError, match="--edge-format matrix, or --edge-format list"):
        read_graph(put("e", "0 1 2\n1 0 3\n2 3 0\n"))
    assert pairs_of(read_graph("e", edge_format="matrix")) == as_pairs(["01", "02", "12"])
    assert pairs_of(read_graph("e", edge_format="list")) == as_pairs(["01", "23"])


@pytest.mark.parametrize("write", [nx.write_gml, nx.write_pajek])
def test_names_and_numbers_that_could_both_join_a_table(write):
    first = int(write is nx.write_pajek)
    write(nx.path_graph([first + k for k in (2, 0, 3, 1)]), "g")
    put("l", as_text([("id", "label"), *((first + k, int(k == 2)) for k in range(4))]))
    with pytest.raises(GclfastError, match="--id-column label, or --id-column id"):
        read_graph("g", None, "l")
    for column, degree in (("label", 1), ("id", 2)):
        graph = read_graph("g", None, "l", id_column=column)
        assert graph.adjacency[graph.labels == 1].sum() == degree


def test_a_node_outside_the_split_does_not_drop_it():
    put("l", "id,label,split\n1,x,train\n2,y,NA\n3,y,test\n4,x,val\n")
    split = read_graph(put("e", "1,2\n3,4\n"), None, "l").split
    assert [part.tolist() for part in split] == [[0], [3], [2]]


@pytest.mark.parametrize("form", ["{},{},{}", "[{}, {}, {}]", "{} {} {}"])
def test_a_vector_in_each_cell(form):
    values = [[1, 0, 0], [0, 1, 1], [1, 1, 0]]
    rows = [(k, form.format(*row), "xy"[k % 2]) for k, row in enumerate(values)]
    put("f", as_text([("id", "words", "class"), *rows], "\t"))
    graph = read_graph(put("e", "0,1\n1,2\n"), "f", label_column="last")
    assert (dense(graph.features).tolist(), graph.labels.tolist()) == (values, [0, 1, 0])
    assert dense(read_graph("e", "f", schema=graph.schema).features).tolist() == values


def test_labels_without_ids():
    put("e", "0,1\n1,2\n"), put("f", "1,0\n0,1\n1,1\n"), put("l", "7\n4\n7\n")
    with pytest.raises(GclfastError, match="--row-ids"):
        read_graph("e", None, "l")
    np.save("l.npy", [7, 4, 7])
    for graph in (read_graph("e", "f", "l", row_ids=0), read_graph("e", None, "l.npy")):
        assert (graph.labels.tolist(), graph.class_names) == ([1, 0, 1], ("4", "7"))


def test_python_callers_are_told_of_keywords():
    with pytest.raises(GclfastError, match=re.escape('edge_format="adjacency-list"')):
        read_graph(put("e", "1 2\n2 3\n3 4 5\n"))


def drawn(header, *pools):
    """A pool is a range of numbers, a prefix with a count, or None for a key."""
    random = np.random.default_rng(0)

    def cell(pool, row):
        if pool is None:
            return row + 1
        return (
            random.choice(pool)
            if isinstance(pool, range)
            else f"{pool[0]}{random.integers(pool[1])}"
        )

    rows = [[cell(pool, row) for pool in pools] for row in range(400)]
    return put("e", as_text([header.split(","), *rows]))


@pytest.mark.parametrize(
    ("header", "pools", "ends"),
    [
        ("drug,target,source", [("d", 90), ("t", 60), ("db", 3)], None),
        ("caller,recipient,start", [("p", 60), ("p", 60), range(10**9, 10**9 + 9999)], (0, 1)),
        ("gene1,gene2,source,end", [("g", 60), ("g", 60), ("db", 3), range(9999)], (0, 1)),
        ("person,company,from,to", [("p", 90), ("c", 30), *[range(1990, 2024)] * 2], None),
        ("id,user_id,movie_id,rating", [None, range(1, 99), range(1000, 1099), range(5)], (1, 2)),
        ("employee_id,department_id,manager_id", [None, range(1, 9), range(1, 40)], None),
        ("target,source", [("t", 60), ("s", 60)], (1, 0)),
    ],
)
def test_a_name_or_a_key_that_misleads(header, pools, ends):
    if ends is None:
        with pytest.raises(GclfastError, match="--source-column and --target-column"):
            read_graph(drawn(header, *pools))
    else:
        source, target = (header.split(",")[end] for end in ends)
        note = f"e: edges from column {source!r} to column {target!r}"
        assert note in read_graph(drawn(header, *pools)).notes


def test_keys_of_two_tables_are_not_merged():
    with pytest.raises(GclfastError, match="--bipartite"):
        read_graph(drawn("customer_id,store_id", range(1, 99), range(1, 19)))


def test_lists_are_no_ends():
    rows = [(f"p{k}", f"p{k + 1}; p{k + 2}") for k in range(9)]
    with pytest.raises(GclfastError, match="'p1; p2' are lists"):
        read_graph(put("e", as_text([("from", "to"), *rows])))


def test_one_more_event_never_lowers_a_weight():
    def weight(back):
        rows = [("ann", "bob")] * 3 + [("bob", "ann")] * back + [("bob", "cy")]
        return read_graph(put("e", as_text([("sender", "recipient"), *rows]))).adjacency[0, 1]

    assert [*map(weight, range(5))] == [3, 4, 5, 6, 7]


def test_weights_and_labels_may_have_a_unit():
    put(
        "e", as_text([("from", "to", "weight"), *((*e, f"{k + 1} kg") for k, e in enumerate(RING))])
    )
    cells = ["n.d.", "4.5 ± 0.3", ">10", *(f"{k}.25" for k in range(6))]
    for labels, first in (
        (cells, [np.nan, 4.5, 10]),
        ([f"{k}.5 nM" for k in range(9)], [0.5, 1.5, 2.5]),
    ):
        put("l", as_text([("id", "y"), *((f"p{k}", cell) for k, cell in enumerate(labels))]))
        graph = read_graph("e", None, "l")
        np.testing.assert_array_equal(graph.targets[:3], first)
    assert graph.adjacency.max() == 9
