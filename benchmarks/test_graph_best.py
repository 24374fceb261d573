"""The preset "best" for whole graphs: its scores off the usual sets, and its time."""

import time
from dataclasses import replace
from functools import partial

import numpy as np
import pandas
import pytest
from rdkit import Chem
from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

import gclfast
from collections_with_attributes import digits, neighborhoods
from gclfast.data.adjacency import undirected_adjacency
from gclfast.data.collection import Collection, owners_of
from gclfast.datasets.downloads import data_root
from gclfast.models.whole_graphs.config import BLOCKS
from gclfast.models.whole_graphs.controls import control_rows
from gclfast.scores.ridge import kernel_ridge_accuracy, ridge_r2
from gclfast.scores.whole_graphs.svm import svm_accuracy
from harness import dataset, in_fresh_process, sized

ALONE = {f"{block}_weight": 0 for block in BLOCKS if block != "encoder"}
VARIANTS = {
    "best": {},
    "untrained": {"epochs": 0},
    "encoder alone": ALONE,
    "alone, untrained": ALONE | {"epochs": 0},
    "alone, + pattern contrast": ALONE | {"pattern_contrast": 1},
}


def variants(collection, seed):
    for name, settings in VARIANTS.items():
        model = gclfast.GraphEmbedder(preset="best", seed=seed, device="cpu", **settings)
        yield name, model.fit_transform(collection).numpy()
    for name, control in (("patterns alone", "patterns"), ("raw features", "raw_features")):
        yield name, control_rows(control, collection, model.config, model.backend)


def record_scores(record, row, collection, score, others=(), runs=2):
    scores = {}
    for seed in range(sized(runs, 1)):
        for name, rows in (*variants(collection, seed), *others):
            scores.setdefault(name, []).append(score(rows, seed))
    record("graphs, learning", row, {name: f"{np.mean(v):.1f}" for name, v in scores.items()})


@pytest.mark.parametrize("name", ["mutag", "ptc_mr", "proteins", "nci1"])
def test_accuracy(record, name):
    graphs = dataset(name)
    for row in ("best", "untrained"):
        scores = []
        for seed in range(sized(2, 1)):
            model = gclfast.GraphEmbedder(seed=seed, **VARIANTS[row])
            scores.append(svm_accuracy(model.fit_transform(graphs).numpy(), graphs.labels, seed))
        record("accuracy of collections", row, {name: f"{np.mean(scores):.1f}"})


def esol():
    """The collection, and RDKit's molecules with their atoms in the same order."""
    path = data_root(None) / "user" / "esol" / "delaney-processed.csv"
    if not path.exists():
        pytest.skip(f"{path} is missing")
    graphs = gclfast.read_collection(path, label_column="measured log solubility in mols per litre")
    return graphs, [Chem.MolFromSmiles(text.strip()) for text in pandas.read_csv(path)["smiles"]]


def test_bond_types(record):
    """Each atom gets a further label: the types of its bonds."""
    graphs, molecules = esol()
    atoms = (atom for molecule in molecules for atom in molecule.GetAtoms())
    kinds = [str(sorted(int(bond.GetBondType()) for bond in atom.GetBonds())) for atom in atoms]
    bonds = np.unique(kinds, return_inverse=True)[1][:, None]
    for row, own in (("all", graphs.node_labels), ("elements alone", graphs.node_labels[:, :1])):
        for column, labels in (("without", own), ("with bond types", np.hstack([own, bonds]))):
            changed = replace(graphs, node_labels=labels, feature_names=None)
            z = gclfast.GraphEmbedder(preset="best", device="cpu").fit_transform(changed).numpy()
            record("graphs, bonds", row, {column: f"{ridge_r2(z, graphs.targets, 0):.1f}"})


def test_esol(record):
    graphs, molecules = esol()
    others = []
    for radius in (1, 2):
        counts = GetMorganGenerator(radius=radius, fpSize=2048).GetCountFingerprintAsNumPy
        others.append((f"Morgan, radius {radius}", np.array([*map(counts, molecules)], float)))
    record_scores(record, "ESOL, R²", graphs, lambda z, s: ridge_r2(z, graphs.targets, s), others)


@pytest.mark.parametrize("make", [digits, neighborhoods])
def test_attributes(record, make):
    graphs = make()
    record_scores(
        record, make.__name__, graphs, lambda z, s: svm_accuracy(z, graphs.labels, s, native=True)
    )


def test_scoring_nci1(record):
    graphs, started = dataset("nci1"), time.perf_counter()
    model = gclfast.GraphEmbedder(preset="best", epochs=0, device="cpu")
    rows = {"best, 0 epochs": model.fit_transform(graphs).numpy()}
    record("graphs, scoring", "best, 0 epochs", {"embedding": time.perf_counter() - started})
    rows["DGCL, 0 epochs"] = (
        gclfast.GraphEmbedder(preset="paper", epochs=0).fit_transform(graphs).cpu().numpy()
    )
    for control in ("patterns", "raw_features"):
        rows[control.replace("_", " ")] = control_rows(control, graphs, model.config, model.backend)
    scorers = {"SVM": partial(svm_accuracy, native=True), "kernel ridge": kernel_ridge_accuracy}
    for name, z in rows.items():
        for title, scorer in scorers.items():
            started = time.perf_counter()
            accuracy = scorer(z, graphs.labels, 0)
            seconds = time.perf_counter() - started
            record("graphs, scoring", name, {title: f"{accuracy:.1f}% in {seconds:.1f} s"})


def generated(nodes, giant):
    """Graphs of 50 nodes with a mean degree near 4. With `giant`, all but 100 are one graph."""
    offsets = np.r_[np.arange(0, 5001 if giant else nodes, 50), nodes]
    owners = owners_of(offsets).repeat(2)
    ends = np.random.default_rng(0).integers(np.diff(offsets)[owners], size=(2, len(owners)))
    return Collection(undirected_adjacency(offsets[owners] + ends, None, nodes), offsets)


def growth(nodes, giant):
    graphs, started = generated(sized(nodes, 6000), giant), time.perf_counter()
    gclfast.GraphEmbedder(preset="best", epochs=0, device="cpu").fit_transform(graphs)
    seconds = time.perf_counter() - started
    print(graphs.edge_count, seconds, gclfast.runtime.memory.peak_memory_mb())


@pytest.mark.parametrize("nodes", [250_000, 1_000_000])
@pytest.mark.parametrize("giant", [False, True])
def test_growth(record, nodes, giant):
    code = f"from test_graph_best import growth; growth({nodes}, {giant})"
    edges, seconds, peak = map(float, in_fresh_process("-c", code).split())
    row = f"{edges:,.0f} edges, {'nearly all in one graph' if giant else 'in graphs of 50 nodes'}"
    record("graphs, growth", row, {"time": seconds, "peak memory": f"{peak:,.0f} MB"})
