"""The default model's time and memory, beside its peers and beside version 0.1.

GCLFAST_OLD_PYTHON names a Python that has version 0.1. Each contender runs in a fresh process.
"""

import json
import os
import shutil
import sys
from statistics import fmean

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from test_recipe import probed

import gclfast
from gclfast.scores.nodes.probe import linear_probe
from gclfast.scores.nodes.splits import labelled_split
from harness import TINY, dataset, in_fresh_process, published, sized, timed
from support.processes import run_ranks

pytestmark = pytest.mark.filterwarnings("ignore")
GRAPHS = ["cora", "citeseer", "pubmed", "computers", "photo", "cs", "physics"]
# Each contender defines embed(adjacency, features), and is timed on its second and third call.
TIMED = """
import sys, time, numpy as np
from scipy import sparse
{}
seconds, folder = [], sys.argv[1]
for _ in range(3):
    adjacency, features = (sparse.load_npz(f"{{folder}}/{{name}}.npz") for name in ("a", "x"))
    started = time.perf_counter()
    rows = embed(adjacency, features if sys.argv[2] == "features" else None)
    seconds.append(time.perf_counter() - started)
np.save(f"{{folder}}/z.npy", np.asarray(rows, np.float32))
print(min(seconds[1:]))
"""
OURS = """
import gclfast
embed = lambda a, x: gclfast.NodeEmbedder(preset="best", device="cpu").fit_transform(a, x)
"""
SMOOTHING = """
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
def embed(a, x):
    weighted = TfidfTransformer().fit_transform(x)
    start = rows = TruncatedSVD(min(256, *x.shape), random_state=0).fit_transform(weighted)
    a = a + sparse.eye_array(a.shape[0], dtype=np.float32)
    roots = sparse.diags_array(a.sum(1) ** -0.5)
    a = (roots @ a @ roots).tocsr()
    for _ in range(10):
        rows = 0.85 * (a @ rows) + 0.15 * start
    return rows
"""
CLEORA = """
import pycleora
def embed(a, _):
    lines = (f"{u} {v}" for u, v in zip(*sparse.triu(a).nonzero()))
    graph = pycleora.SparseMatrix.from_iterator(lines, "complex::reflexive::node")
    rows = np.zeros((a.shape[0], 256), np.float32)
    rows[np.array(graph.entity_ids, int)] = pycleora.embed(graph, feature_dim=256)
    return rows
"""
CODE = {"gclfast": OURS, "0.1": OURS, "scikit-learn": SMOOTHING, "pycleora": CLEORA}


def python_of(name):
    if name == "0.1" and not os.environ.get("GCLFAST_OLD_PYTHON"):
        pytest.skip("GCLFAST_OLD_PYTHON is not set")
    return os.environ["GCLFAST_OLD_PYTHON"] if name == "0.1" else sys.executable


@pytest.mark.parametrize("case", GRAPHS)
def test_accuracy(record, case):
    graph, cells = dataset(case), {}
    scores = [probed(graph, seed) for seed in range(sized(5, 1))]
    record("accuracy", "`best`", {case: f"{fmean(scores):.2f} ± {np.std(scores):.2f}"})
    for seed in range(sized(2, 1)):
        model = gclfast.NodeEmbedder(seed=seed)
        split, rows = (
            labelled_split(graph.labels, graph.split, seed),
            model.control("smoothed", graph),
        )
        cells.setdefault("untrained", []).append(probed(graph, seed, epochs=0))
        cells.setdefault("smoothed", []).append(
            linear_probe(rows, graph.labels, split, model.backend).test
        )
    for name, values in cells.items():
        record("accuracy", name, {case: f"{fmean(values):.2f}"})


@pytest.mark.parametrize(
    ("given", "name"),
    [("features", z) for z in ("gclfast", "0.1", "scikit-learn")]
    + [("edges alone", z) for z in ("gclfast", "0.1", "pycleora")],
)
def test_physics(record, given, name, tmp_path):
    if name == "pycleora":
        pytest.importorskip("pycleora")
    graph, backend = dataset("physics"), gclfast.NodeEmbedder(device="cpu").backend
    sparse.save_npz(tmp_path / "a.npz", graph.adjacency, compressed=False)
    sparse.save_npz(tmp_path / "x.npz", graph.features.astype(np.float32), compressed=False)
    code = TIMED.format(CODE[name])
    seconds = float(in_fresh_process("-c", code, tmp_path, given, python=python_of(name)))
    split, rows = labelled_split(graph.labels, None, 0), np.load(tmp_path / "z.npy")
    record("physics", given, {name: seconds})
    record(
        "physics",
        f"{given}, accuracy",
        {name: f"{linear_probe(rows, graph.labels, split, backend).test:.1f}"},
    )


COLLECTION = """
import sys, time, gclfast
graphs = gclfast.read_collection(sys.argv[1]) if sys.argv[1:] else gclfast.load_collection("nci1")
started = time.perf_counter()
gclfast.GraphEmbedder(preset="best", device="cpu").fit_transform(graphs)
print(time.perf_counter() - started)
"""


@pytest.mark.parametrize("name", ["gclfast", "0.1"])
@pytest.mark.parametrize("case", ["NCI1", "10,000 molecules"])
def test_collections(record, case, name, tmp_path):
    file = [tmp_path / "molecules.csv"] * (case != "NCI1")
    if file:
        # Joining two of ESOL's molecules gives enough different ones, of a drug's size.
        parts = pd.read_csv(published("user/esol") / "delaney-processed.csv").smiles.str.strip()
        pairs = np.random.default_rng(0).choice(parts, (10_000, 2))
        pd.DataFrame({"smiles": map(".".join, pairs)}).to_csv(file[0], index=False)
    elif TINY:
        pytest.skip("a tiny run has no published data")
    seconds = float(in_fresh_process("-c", COLLECTION, *file, python=python_of(name)))
    record("collections", case, {name: seconds})


def command(name, folder, *flags):
    """Return the metrics and the wall time of `train` on the files in a folder, and clear it."""
    files = [f"--{path.stem}={path}" for path in folder.iterdir()]
    words = (
        "-m",
        "gclfast.train",
        *files,
        "--preset=best",
        *flags,
        "--json",
        "--out",
        folder / "run",
    )
    printed, seconds = timed(lambda: in_fresh_process(*words, python=python_of(name)))
    shutil.rmtree(folder)
    return json.loads(printed), seconds


@pytest.mark.parametrize("name", ["gclfast", "0.1"])
@pytest.mark.parametrize("nodes", [10_000, 100_000, 1_000_000])
def test_whole_command(record, nodes, name, tmp_path):
    """A tenth of the generated nodes have a label. A million are not scored, and get no CSV."""
    graph = gclfast.load_dataset("synthetic", nodes=sized(nodes))
    sparse.save_npz(tmp_path / "edges.npz", graph.adjacency, compressed=False)
    sparse.save_npz(tmp_path / "features.npz", graph.features, compressed=False)
    rows = np.c_[np.arange(graph.node_count), graph.labels][::10]
    np.savetxt(tmp_path / "labels.csv", rows, "%d", ",", header="id,label", comments="")
    del graph
    flags = ["--answers", "similar", "labels", "communities", "links"]
    flags += ["--formats=npz", "--no-eval"] * (nodes == 1_000_000)
    metrics, seconds = command(name, tmp_path, *flags)
    cells = {name: seconds, f"{name}, peak": f"{metrics['peak_memory_mb'] / 1e3:.1f} GB"}
    if name == "gclfast":
        recalls = (metrics["answers"][answer]["search_recall"] for answer in ("similar", "links"))
        cells["recall: similar, links"] = ", ".join(f"{z:.2f}" if z else "exact" for z in recalls)
    record("commands with answers", f"{nodes:,} nodes", cells)


@pytest.mark.parametrize("nodes", [1_000_000, 10_000_000])
def test_edges_from_a_file_to_a_file(record, nodes, tmp_path):
    """Each generated node has ten edges, of which eight stay within its community of 1,000."""
    random, count = np.random.default_rng(0), sized(nodes, 2000)
    sources = np.arange(count, dtype=np.int32).repeat(10)
    near = sources // 1000 * 1000 + random.integers(1000, size=len(sources), dtype=np.int32)
    near[::5] = random.integers(count, size=len(near[::5]))
    names = random.permutation(count).astype(np.int32)
    pd.DataFrame({"source": names[sources], "target": names[near]}).to_parquet(
        tmp_path / "edges.parquet"
    )
    del sources, near
    metrics, seconds = command("gclfast", tmp_path, "--width=128", "--formats=npz", "--no-eval")
    cells = {"time": seconds, "peak memory": f"{metrics['peak_memory_mb'] / 1e3:.1f} GB"}
    record("from a file to a file", f"{nodes:,} nodes", cells)


def test_four_ranks(record, tmp_path):
    job = [
        "-m",
        "gclfast.train",
        "--dataset=synthetic",
        f"--nodes={sized(1_000_000)}",
        "--preset=best",
    ]
    job += [
        "--device=cpu",
        "--no-eval",
        "--formats=parquet",
        "--json",
        "--out",
        tmp_path,
        "--overwrite",
    ]
    alone, seconds = timed(lambda: json.loads(in_fresh_process(*job)))
    record(
        "ranks",
        "one process",
        {"time": seconds, "peak memory": f"{alone['peak_memory_mb'] / 1e3:.1f} GB"},
    )
    finished, seconds = timed(lambda: run_ranks(2 if TINY else 4, *job))
    assert finished.returncode == 0, finished.stderr
    peak = json.loads(finished.stdout)["peak_memory_mb"]
    memory = f"{peak / 1e3:.1f} GB ({peak / alone['peak_memory_mb']:.0%})"
    record("ranks", "the largest of four ranks", {"time": seconds, "peak memory": memory})
    shutil.rmtree(tmp_path)
