"""Times a user's parts in the trainer beside the same loop by hand, and exact GRACE's memory."""

import copy
import statistics
import time

import pytest
import torch
from torch_geometric.nn import GAT
from torch_geometric.utils import dropout_edge, mask_feature

import gclfast
from baselines.losses import mc_dcd
from gclfast.features.nodes import prepared
from gclfast.models.nodes.trainer import NodeTrainer
from harness import dataset, epochs_of, sized
from jobs import train


def by_hand(module, data, config, loss):
    optimizer = torch.optim.Adam(module.parameters(), config.learning_rate, fused=True)

    def view():
        edges, _ = dropout_edge(data.edge_index, config.edge_drop, force_undirected=True)
        return module(mask_feature(data.x, config.feature_mask)[0], edges)

    def step():
        optimizer.zero_grad()
        value = loss(view(), view())
        value.backward()
        optimizer.step()
        return value.item()

    return step


def in_trainer(graph, **settings):
    model = gclfast.NodeEmbedder(preset="paper", device="cpu", **settings)
    return epochs_of(NodeTrainer(prepared(graph), model.config, model.backend, parts=model.parts))


def median_seconds(contenders, rounds):
    """Take turns, so that a change in the host's speed falls on all alike."""
    times = {name: [] for name in contenders}
    for _ in range(sized(rounds, 1) + 1):
        for name, step in contenders.items():
            started = time.perf_counter()
            step()
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


@pytest.mark.parametrize(("name", "rounds"), [("cora", 30), ("pubmed", 8), ("photo", 8)])
def test_gat_epoch(record, name, rounds):
    graph, config = dataset(name), gclfast.NodeConfig()
    module, data = GAT(graph.feature_count, 256, 2, heads=4), graph.to_pyg()
    still = {"edge_drop": 0.0, "feature_mask": 0.0}
    expected = by_hand(copy.deepcopy(module), data, gclfast.NodeConfig(**still), mc_dcd)()
    assert in_trainer(graph, encoder=module, **still)() == pytest.approx(expected, abs=1e-4)
    contenders = {
        "gclfast": in_trainer(graph, encoder=module),
        "by hand": by_hand(copy.deepcopy(module), data, config, mc_dcd),
        "by hand, with our loss": by_hand(module, data, config, gclfast.TwoViewLoss()),
    }
    record("a GAT's epoch", name, median_seconds(contenders, rounds))


def test_own_loss_and_views(record):
    def views(x, edges):
        return x, dropout_edge(edges, 0.4, force_undirected=True)[0]

    graph = dataset("physics")
    contenders = {
        "built in": in_trainer(graph),
        "own loss": in_trainer(graph, loss=gclfast.TwoViewLoss()),
        "own views": in_trainer(graph, augment=views),
    }
    record("own parts", "physics", median_seconds(contenders, 3))


def test_exact_grace(record):
    flags = "--loss grace --subset 0 --epochs 2 --no-eval --device cpu"
    metrics = train("physics", *flags.split())
    assert metrics["subset"] is None
    cells = {"epoch": metrics["epoch_seconds"], "peak": f"{metrics['peak_memory_mb']:,.0f} MB"}
    record("exact GRACE", "physics", cells)
