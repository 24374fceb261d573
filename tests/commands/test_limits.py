"""What would exhaust the memory or take hours is made small, or is refused before training."""

import csv
import os
import tracemalloc
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow
import pytest
import torch
from pyarrow import parquet
from scipy import sparse

from gclfast import GclfastError, Graph, NodeEmbedder
from gclfast.backend.native import NativeBackend
from gclfast.models.nodes.config import NodeConfig
from gclfast.pipeline.exports import write_embeddings
from gclfast.runtime import memory
from gclfast.scores.nodes.classes import NodeClasses
from gclfast.scores.nodes.probe import linear_probe
from gclfast.scores.nodes.splits import labelled_split
from gclfast.scores.task import Scoring
from support.inputs import random_graph
from support.samples import QUICK, as_text, embeddings_in, put


@pytest.fixture
def spare_gb(monkeypatch):
    return lambda gb: monkeypatch.setenv(
        "GCLFAST_MEMORY_GB", f"{memory.resident_bytes() / 1e9 + gb}"
    )


def path_files(ids, labels=None):
    put("e", as_text([("from", "to"), *pairwise(ids)]))
    put("f", as_text([("id", "x"), *((node, row % 7) for row, node in enumerate(ids))]))
    flags = ["--edges", "e", "--features", "f"]
    if labels is not None:
        flags += ["--labels", put("l", as_text([("id", "label"), *zip(ids, labels, strict=True)]))]
    return flags


def test_one_long_id_costs_neither_memory_nor_disk():
    ids = np.array(["é" * 10_000, *map(str, range(1999))], object)
    values, padded = np.ones((2000, 2), np.float32), 4 * 10_000 * 2000
    write_embeddings(Path(), ids[-1:], values[-1:])  # The imports are not measured.
    tracemalloc.start()
    try:
        write_embeddings(Path(), ids, values)
        assert tracemalloc.get_traced_memory()[1] < padded / 5
    finally:
        tracemalloc.stop()
    assert os.path.getsize("embeddings.npz") < padded / 100
    assert embeddings_in(".")[0] == ids.tolist()


def test_ids_that_could_not_be_opened_are_refused_by_train_and_embed(command, monkeypatch):
    monkeypatch.setenv("GCLFAST_MEMORY_GB", "16")
    NodeEmbedder(width=4, epochs=0).fit(random_graph(9, 1, density=1)).save("model")
    files = path_files([*map(str, range(49_999)), "x" * 100_000])
    for words in (["train", *QUICK], ["embed", "--model", "model"]):
        message = command.refusal(*words, *files, "--out", "run")
        assert "has 100,000 characters" in message and "20.0 GB" in message
        assert not os.path.exists("run")


def test_an_id_that_ends_like_padding_is_refused(command):
    parquet.write_table(pyarrow.table({"from": ["a", "a\0"], "to": ["b", "b"]}), "e.parquet")
    assert r"'a\x00' ends in a NUL" in command.refusal(
        "train", "--edges", "e.parquet", "--out", "r"
    )


def test_distinct_ids_stay_distinct_in_the_csv():
    ids, values = ["=a", "'=a", "''=a", "'a", "a", "' -1", " -1"], np.ones((7, 1), np.float32)
    write_embeddings(Path(), np.array(ids, object), values, values)
    for name in ("embeddings.csv", "factor_probabilities.csv"):
        with open(name, newline="") as file:
            written = [row["id"] for row in csv.DictReader(file)]
        assert written == ["'=a", "''=a", "'''=a", "'a", "a", "'' -1", "' -1"]


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (np.arange(50_000) % 5000, "would be very slow"),
        (np.arange(12_000) * 7, "only 0% of the test nodes"),
        (np.arange(50_000) % 900, "Out of memory: the probe of"),
    ],
)
def test_a_probe_too_costly_is_refused_before_training(command, spare_gb, labels, cause):
    words = ["train", *path_files(range(len(labels)), labels), *QUICK, "--device", "cpu"]
    spare_gb(0.6)
    assert cause in command.refusal(*words, "--width", "512")
    assert "epoch" not in command.stderr
    assert command(*words, "--no-eval")["nodes"] == len(labels)


def test_a_narrow_probe_may_have_more_classes():
    graph = replace(random_graph(50_000, 2), labels=np.arange(50_000) % 1200)
    backend = NativeBackend(torch.device("cpu"))
    assert NodeClasses(NodeConfig(width=8), backend, Scoring()).check(graph) > 0
    with pytest.raises(GclfastError, match="On 512 channels, a CPU takes at most 1,04"):
        NodeClasses(NodeConfig(width=512), backend, Scoring()).check(graph)


def test_the_probe_refuses_in_python_too(monkeypatch):
    monkeypatch.setenv("GCLFAST_MEMORY_GB", "1")
    labels, backend = np.arange(50_000) % 5000, NativeBackend(torch.device("cpu"))
    inputs, split = np.ones((50_000, 2), np.float32), labelled_split(labels, None, 0)
    with pytest.raises(GclfastError, match=r"A probe of 3,\d+ classes needs"):
        linear_probe(inputs, labels, split, backend)


def test_transform_refuses_only_a_large_job(monkeypatch):
    small = random_graph(9, 1, density=1)
    large = Graph.from_scipy(sparse.eye(5000, k=1), np.ones((5000, 1)))
    model = NodeEmbedder(preset="paper", width=6000, layers=1, epochs=0, device="cpu").fit(small)
    monkeypatch.setenv("GCLFAST_MEMORY_GB", "0.1")
    assert len(model.transform(small)) == 9
    with pytest.raises(GclfastError, match="Out of memory: embedding 5,000 nodes"):
        model.transform(large)
    model.checks_memory = False
    assert len(model.transform(large)) == 5000


def test_embed_refuses_a_graph_too_large(command, spare_gb):
    NodeEmbedder(preset="paper", width=8000, layers=1, epochs=0).fit(
        random_graph(9, 1, density=1)
    ).save("model")
    words = ["embed", "--model", "model", *path_files(range(20_000)), "--device", "cpu"]
    spare_gb(0.5)
    assert "Out of memory: embedding 20,000 nodes" in command.refusal(*words, "--out", "run")
