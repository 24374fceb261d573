"""Reading a generated edge list. Each reading has a fresh process, which reports on itself."""

import json

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv

from harness import in_fresh_process, sized

EDGES, NODES = sized(10_000_000, 2000), sized(1_000_000)
READ = """
import json, sys, time
import gclfast
from gclfast.runtime.memory import peak_memory_mb

started = time.perf_counter()
graph = gclfast.read_graph(sys.argv[1], weight_column=sys.argv[2] or None)
print(json.dumps([graph.edge_count, time.perf_counter() - started, peak_memory_mb()]))
"""


@pytest.mark.parametrize("kind", ["numeric ids", "quoted text ids and weights"])
def test_ten_million_edges(record, tmp_path, kind):
    random, plain = np.random.default_rng(0), kind == "numeric ids"
    ends = random.integers(NODES, size=(2, EDGES))
    ids = pa.array(range(NODES) if plain else [f"user_{node:07}" for node in range(NODES)])
    columns = {"source": ids.take(ends[0]), "target": ids.take(ends[1])}
    if not plain:
        columns["weight"] = random.uniform(0.5, 9, EDGES).round(2)
    path = tmp_path / "generated.csv"
    csv.write_csv(pa.table(columns), path)
    pairs = np.sort((ends.min(0) * NODES + ends.max(0))[ends[0] != ends[1]])

    size = path.stat().st_size
    printed = in_fresh_process("-c", READ, path, "" if plain else "weight")
    edges, seconds, peak = json.loads(printed)
    path.unlink()
    assert edges == 1 + np.count_nonzero(np.diff(pairs))
    row = f"{EDGES:,} generated edges, {kind} ({size / 1e6:.0f} MB)"
    record("loading", row, {"time": seconds, "peak memory": f"{peak:,.0f} MB"})
