"""Small generated files, and ways to run the commands on them."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from scipy import sparse

import gclfast
from gclfast.features.nodes import prepared

QUICK = ["--width", "8", "--epochs", "3"]


def put(name, content):
    """Write a file in the working folder, byte for byte."""
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def as_text(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def community_rows(nodes=30, classes=3, seed=0, prefix="n", within=0.5, between=0.02):
    """The edges, the features and the labels of a block model, each under a header."""
    random = np.random.default_rng(seed)
    group = np.arange(nodes) % classes
    chance = np.where(group[:, None] == group, within, between)
    ring = [(node, (node + classes) % nodes) for node in range(nodes)]
    pairs = sorted(
        {*ring, *zip(*np.triu(random.random(chance.shape) < chance, 1).nonzero(), strict=True)}
    )
    edges = [(f"{prefix}{u}", f"{prefix}{v}", round(random.uniform(0.5, 4), 2)) for u, v in pairs]
    features = [
        (f"{prefix}{k}", round(g + random.normal(), 2), random.integers(20, 9e4), int(g == 1))
        for k, g in enumerate(group)
    ]
    return (
        [("source", "target", "weight"), *edges],
        [("id", "score", "income", "member"), *features],
        [("id", "label"), *((f"{prefix}{k}", f"team {g}") for k, g in enumerate(group))],
    )


def community_files(**options):
    """Write the three files, and return the flags that name them."""
    flags = []
    for name, rows in zip(("edges", "features", "labels"), community_rows(**options), strict=True):
        flags += [f"--{name}", put(f"{name}.csv", as_text(rows))]
    return flags


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def pairs_of(graph):
    rows, columns = sparse.triu(graph.adjacency).nonzero()
    return sorted(zip(graph.ids[rows], graph.ids[columns], strict=True))


def assert_same_graph(found, expected):
    assert found.ids.tolist() == expected.ids.tolist()
    assert found.class_names == expected.class_names
    np.testing.assert_array_equal(found.labels, expected.labels)
    found, expected = prepared(found), prepared(expected)
    np.testing.assert_array_equal(dense(found.adjacency), dense(expected.adjacency))
    np.testing.assert_array_equal(dense(found.features), dense(expected.features))


def embeddings_in(folder):
    with np.load(Path(folder) / "embeddings.npz", allow_pickle=False) as archive:
        return archive["ids"].tolist(), archive["embeddings"]


def start_python(*words, **options):
    package_root = str(Path(gclfast.__file__).parents[1])
    paths = os.pathsep.join(filter(None, [package_root, os.environ.get("PYTHONPATH")]))
    return subprocess.Popen(
        [sys.executable, *map(str, words)],
        env=os.environ | {"PYTHONPATH": paths},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )
