from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

import gclfast
from baselines.dgcl import TextbookDgcl
from gclfast.data.adjacency import undirected_adjacency
from gclfast.data.collection import Collection, owners_of
from gclfast.data.matrices import dense
from gclfast.datasets.downloads import data_root
from gclfast.models.whole_graphs.trainer import GraphTrainer
from harness import TINY, dataset, epochs_of, in_fresh_process, measure


def prepared(collection, device, **settings):
    model = gclfast.GraphEmbedder(
        preset="paper", epochs=0, device=device, backend="native", **settings
    )
    return model.config, model.fit(collection).prepared(collection)[1]


@pytest.mark.parametrize("name", ["gclfast", "textbook PyG"])
def test_nci1_epoch(benchmark, device, name):
    collection = dataset("nci1")
    config, viewer = prepared(collection, device)
    trainer = GraphTrainer(viewer, config)
    epoch = epochs_of(trainer)
    if name != "gclfast":
        # The views are drawn differently, so the losses are compared without augmentation.
        plain = replace(config, node_drop=0, edge_drop=0, edge_add=0, feature_mask=0)
        baseline = TextbookDgcl(collection, dense(viewer.features), trainer.encoder, plain, device)
        baseline.config = replace(plain, subgraph_share=1.0)
        graphs = np.flatnonzero(is_connected(collection))[:128]
        z = trainer.encoder(viewer.whole(graphs))
        expected = config.loss()(z, z, trainer.encoder.prototypes, viewer.backend).item()
        assert baseline.loss(graphs).item() == pytest.approx(expected, abs=1e-3)
        baseline.config, epoch = config, baseline.epoch
    measure(benchmark, "dgcl: an epoch on NCI1", name, epoch)


def is_connected(collection):
    _, components = connected_components(collection.adjacency)
    starts = collection.offsets[:-1]
    return np.minimum.reduceat(components, starts) == np.maximum.reduceat(components, starts)


@pytest.mark.parametrize("size", [25, 100, 400, 800])
def test_time_per_edge(benchmark, record, size):
    """128 generated graphs of mean degree 4 or a little less, in one batch."""
    offsets, random = size * np.arange(129), np.random.default_rng(0)
    firsts = offsets[owners_of(offsets)].repeat(2)
    edges = firsts + random.integers(size, size=(2, len(firsts)))
    collection = Collection(undirected_adjacency(edges, None, offsets[-1]), offsets)
    config, viewer = prepared(collection, "cpu")
    row, epoch = f"{collection.edge_count:,} edges", epochs_of(GraphTrainer(viewer, config))
    seconds = measure(benchmark, f"edges: {row}", "step", epoch, seconds=1)
    record("edges", row, {"for each edge": f"{1e6 * seconds / collection.edge_count:.1f} µs"})


def test_collab_peak_memory(record):
    name = "synthetic-rings" if TINY else "collab"
    dataset(name)
    code = (
        "import sys, gclfast, gclfast.runtime.memory as m;"
        "gclfast.load_collection(sys.argv[2], sys.argv[1]);"
        "print(m.peak_memory_mb())"
    )
    peak = float(in_fresh_process("-c", code, data_root(None).resolve(), name))
    record("loading", "COLLAB, from its zip", {"peak memory": f"{peak:,.0f} MB"})
