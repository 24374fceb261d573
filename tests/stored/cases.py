"""The runs whose files and numbers are recorded. They use only the public interface.

All their data is generated. `record.py` ran them at the commit that defines format 1.
"""

import io
import json
import pkgutil
from contextlib import redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from scipy import sparse

import gclfast

FOLDER = Path(__file__).parent / "format-1"
_FILES = "--edges edges.csv --features nodes.csv"
_REPEATS = "--edges repeats.csv --features nodes.csv"
_SIDES = "--edges bought.csv --features items.csv"
NODES = f"{_FILES} --label-column team"
_SMALL = "--width 4 --epochs 2"
_BLEND = "--preset best --width 4 --encoder-width 4 --factors 2 --batch-size 12"
_DGCL = "--width 4 --factors 2 --layers 1 --batch-size 12"
# Each model has the flags that name its data, and the further flags that trained it.
MODELS = {
    "best": (_FILES, f"--label-column team --weight-column weight --preset best {_SMALL}"),
    "best-without-features": ("--edges edges.csv", f"--preset best {_SMALL}"),
    "unread-weights": (
        _REPEATS,
        f"--label-column team --preset best {_SMALL}",
    ),
    "largest-repeat": (
        _REPEATS,
        f"--label-column team --weight-column weight {_SMALL}",
    ),
    "two-sided": (_SIDES, f"--bipartite --categorical shelf --preset best {_SMALL}"),
    "predictor": (
        _FILES,
        f"--labels some.csv --drop-columns team --answers labels similar --preset best {_SMALL}",
    ),
    "graph-blend": ("--graphs toy", f"{_BLEND} --epochs 2"),
    "smiles": (
        "--graphs molecules.csv",
        f"--label-column size --answers labels {_BLEND} --epochs 2",
    ),
    "smiles-dgcl": ("--graphs molecules.csv", f"{_DGCL} --epochs 2"),
}
# Each of these commands was stopped after epoch 2.
CHECKPOINTS = {
    "nodes-paper": f"{NODES} --width 4",
    "nodes-best": f"{NODES} --preset best --width 4",
    "nodes-best-without-features": "--edges edges.csv --preset best --width 4",
    "nodes-grace": f"{NODES} --loss grace --width 4",
    "nodes-unread-weights": f"{_REPEATS} --label-column team --width 4",
    "nodes-largest-repeat": "--edges repeats.csv --weight-column weight --width 4",
    "no-data": "--layers 1",
    "graphs-paper": f"--graphs toy {_DGCL}",
    "graphs-best": f"--graphs toy {_BLEND}",
}


def small_graph():
    """Return the adjacency, the features and the classes of three weighted communities."""
    # Unlike default_rng, RandomState promises the same numbers in every version of NumPy.
    random, classes = np.random.RandomState(1), np.arange(60) % 3
    linked = random.rand(60, 60) < np.where(classes[:, None] == classes, 0.3, 0.03)
    weights = np.triu(linked * random.uniform(0.2, 3, (60, 60)).round(2), 1)
    features = (np.eye(3, 6)[classes] + random.normal(size=(60, 6))).round(2)
    return sparse.csr_array(weights), features, classes


def small_collection():
    """Return 24 labelled rings, of which every second one has chords."""
    random, graphs = np.random.RandomState(2), []
    for number in range(24):
        nodes = np.arange(random.randint(6, 12))
        pairs = [(nodes, np.roll(nodes, 1)), (nodes[::2], np.roll(nodes, 3)[::2])]
        edges = np.hstack(pairs[: 1 + number % 2])
        x = random.randint(3, size=(len(nodes), 1))
        graphs.append(SimpleNamespace(edge_index=edges, x=x, y=np.array(number % 2)))
    return graphs


def _write(name, rows):
    Path(name).write_text("".join(",".join(map(str, row)) + "\n" for row in rows))


def _write_tu():
    graphs = small_collection()
    sizes = [len(graph.x) for graph in graphs]
    firsts = np.cumsum([1, *sizes[:-1]])
    Path("toy").mkdir()
    tables = {
        "A": np.hstack([g.edge_index + first for g, first in zip(graphs, firsts, strict=True)]).T,
        "graph_indicator": np.repeat(np.arange(len(graphs)) + 1, sizes)[:, None],
        "node_labels": np.vstack([graph.x for graph in graphs]),
        "graph_labels": np.vstack([graph.y for graph in graphs]),
    }
    for name, table in tables.items():
        _write(f"toy/TOY_{name}.txt", table)


def write_inputs():
    """Write the files of all the runs into the working folder."""
    adjacency, features, classes = small_graph()
    edges = [*zip(*sparse.find(adjacency), strict=True)]
    _write("edges.csv", [("source", "target", "weight"), *edges])
    again = [(a, b, 40 * (k + 1)) for k, (a, b, _) in enumerate(edges[::5])]
    _write("repeats.csv", [("source", "target", "weight"), *edges, *again])
    rows = ((node, *features[node], classes[node]) for node in range(len(classes)))
    _write("nodes.csv", [("id", *"abcdef", "team"), *rows])
    teams = ((node, ("red", "green", "blue")[classes[node]]) for node in range(30))
    _write("some.csv", [("id", "team"), *teams])
    _write("bought.csv", [("user", "item"), *((a % 25, b % 20) for a, b, _ in edges)])
    items = ((item, features[item, 0], "xyz"[item % 3]) for item in range(20))
    _write("items.csv", [("item", "price", "shelf"), *items])
    ends = ("", "O", "N", "Cl", "C(=O)O", "c1ccccc1")
    molecules = [("C" * n + end, 0.7 * n + 0.31 * len(end)) for n in range(1, 6) for end in ends]
    _write("molecules.csv", [("smiles", "size"), *molecules])
    _write_tu()


def metrics_of(line):
    """Run a command, and return its JSON."""
    command, *words = line.split()
    with redirect_stdout(io.StringIO()) as printed:
        status = pkgutil.resolve_name(f"gclfast.{command}:main")([*words, "--json"])
    assert status == 0, line
    return json.loads(printed.getvalue())


class OwnEncoder(torch.nn.Module):
    """A linear layer, whose output each node adds to its neighbours'."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.linspace(-1, 1, 28).sin().reshape(7, 4) * 3)

    def forward(self, x, edge_index):
        rows = x @ self.weight[: x.shape[1]]
        return rows.index_add(0, edge_index[1], rows[edge_index[0]]).tanh()


def arrays():
    """Return the small graph without weights, and its features."""
    adjacency, features, _ = small_graph()
    return (adjacency > 0).astype(float), features


def paper_runs():
    """Return each seeded run's model and data. The files must be in the working folder."""
    adjacency, features, _ = small_graph()
    read = gclfast.read_graph("edges.csv", "nodes.csv", label_column="team")
    nodes = {"preset": "paper", "device": "cpu", "width": 16, "epochs": 10, "seed": 3}
    # DGCL magnifies rounding: by epoch 10, two processors differ in the loss's second digit.
    graphs = {"preset": "paper", "device": "cpu", "epochs": 2, "seed": 3}
    variants = {
        **{f"{term}-dcd": {"consistency": term} for term in ("dc", "rv", "hsic", "infonce")},
        "mc-sr": {"decorrelation": "sr"},
        **{name: {"loss": name} for name in ("barlow-twins", "vicreg", "cca-ssg", "grace")},
        "subset": {"consistency": "dc", "subset": 20},
        "readout": {"readout": "output+hidden+own", "feature_scaling": "standardize"},
        "own encoder": {"encoder": OwnEncoder(), "width": 512},
    }
    return {
        "defaults": (gclfast.NodeEmbedder(preset="paper", device="cpu"), *arrays()),
        "weighted arrays": (gclfast.NodeEmbedder(**nodes), adjacency, features),
        "edges alone": (gclfast.NodeEmbedder(**nodes), arrays()[0]),
        "files": (gclfast.NodeEmbedder(**nodes), read),
        **{k: (gclfast.NodeEmbedder(**nodes | more), *arrays()) for k, more in variants.items()},
        "collection": (gclfast.GraphEmbedder(**graphs), small_collection()),
        "collection with a term": (
            gclfast.GraphEmbedder(**graphs, factors=2, width=8, consistency="mc"),
            gclfast.read_collection("toy"),
        ),
    }


def result_of(model, *data):
    """Return the loss curve, and a corner of the embeddings."""
    corner = model.transform(*data)[:6, :4].flatten()
    return {"losses": [epoch.loss for epoch in model.history], "embeddings": corner.tolist()}
