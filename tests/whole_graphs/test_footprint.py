import json

import numpy as np
import pytest

from gclfast import GclfastError, GraphEmbedder
from gclfast.data.adjacency import undirected_adjacency
from gclfast.data.collection import Collection, offsets_of, owners_of
from gclfast.runtime import memory
from support.collections import write_tu
from support.processes import run_python

CPU = ["--device", "cpu"]
SOURCE = "gclfast.files.read_collection.read_collection"


def paths(sizes, **fields):
    offsets = offsets_of(np.array(sizes))
    starts = np.flatnonzero(np.diff(owners_of(offsets)) == 0)
    adjacency = undirected_adjacency(np.stack([starts, starts + 1]), None, offsets[-1])
    return Collection(adjacency, offsets, **fields)


@pytest.fixture
def half_a_gb_to_spare(monkeypatch):
    monkeypatch.setenv("GCLFAST_MEMORY_GB", str(memory.resident_bytes() / 1e9 + 0.5))


def test_one_large_graph_is_refused_and_named(command, monkeypatch, half_a_gb_to_spare):
    collection = paths([*[10] * 2000, 400_000])
    cause = "Graph 2000 alone has 400,000"
    monkeypatch.setattr(SOURCE, lambda *_, **__: collection)
    for epochs in (0, 1):
        assert cause in command.refusal("train", "--graphs", "g", "--epochs", epochs, *CPU)
        with pytest.raises(GclfastError, match=cause):
            GraphEmbedder(preset="paper", epochs=epochs, device="cpu").fit(collection)
    model = GraphEmbedder(preset="paper", epochs=1, device="cpu").fit(paths([10] * 20))
    with pytest.raises(GclfastError, match="embedding graph 2000, of 400,000 nodes"):
        model.transform(collection)
    model.save("m")
    embed = ["embed", "--model", "m", "--graphs", "g", "--out", "r", *CPU]
    assert "graph 2000" in command.refusal(*embed)


def test_alike_nodes_count_once_before_training_is_refused(half_a_gb_to_spare):
    settings = {"epochs": 1, "augmentations": "edges", "device": "cpu"}
    GraphEmbedder(preset="paper", **settings, backend="native").fit(paths([30_000] * 2))
    distinct = paths([30_000] * 2, node_attributes=np.arange(60_000.0)[:, None])
    with pytest.raises(GclfastError, match="a batch of 60,000 nodes"):
        GraphEmbedder(preset="paper", **settings).fit(distinct)


def test_the_check_can_be_turned_off(monkeypatch):
    model, collection = GraphEmbedder(preset="paper", width=8, epochs=1), paths([5] * 8)
    monkeypatch.setenv("GCLFAST_MEMORY_GB", "0.001")
    with pytest.raises(GclfastError, match="smaller batch size"):
        model.fit(collection)
    model.checks_memory = False
    assert len(model.fit(collection).transform(collection)) == 8
    model.checks_memory = True
    assert len(model.transform(collection)) == 8, "A small job is not worth refusing."


def test_the_estimate_is_near_the_measured_peak():
    sizes = [70_000, *[10] * 20]
    collection = paths(sizes, node_labels=np.zeros((sum(sizes), 1), int), labels=np.arange(21))
    # Distinct attributes leave no rows to share.
    write_tu("g", collection, node_attributes="\n".join(map(str, range(sum(sizes)))))
    flags = "--graphs g --epochs 1 --layers 1 --augmentations edges --device cpu --no-eval --json"
    flags += " --preset paper"
    metrics = json.loads(run_python(f"from gclfast import train; train.main({flags.split()})"))
    assert 0.9 < metrics["estimated_memory_mb"] / metrics["peak_memory_mb"] < 1.5


def test_too_many_classes_are_refused_before_training(command, monkeypatch):
    labels = np.concatenate([np.arange(20) % 2, np.arange(1001)])
    # Equal graphs would not be scored at all.
    attributes = np.arange(2.0 * len(labels))[:, None]
    collection = paths([2] * len(labels), labels=labels, node_attributes=attributes)
    monkeypatch.setattr(SOURCE, lambda *_, **__: collection)
    assert "have 1,001 classes" in command.refusal("train", "--graphs", "g")
    assert "epoch" not in command.stderr
