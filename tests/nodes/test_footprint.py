import json

import pytest

import gclfast
from gclfast import train
from gclfast.runtime import memory
from support.inputs import random_graph
from support.processes import run_python


def test_the_estimate_is_near_the_measured_peak():
    flags = "--dataset synthetic --nodes 70000 --epochs 1 --device cpu --no-eval --json"
    metrics = json.loads(run_python(f"from gclfast import train; train.main({flags.split()})"))
    assert 0.9 < metrics["estimated_memory_mb"] / metrics["peak_memory_mb"] < 1.5


def test_a_graph_too_large_is_refused_before_it_is_generated(capsys, monkeypatch):
    monkeypatch.setenv("GCLFAST_MEMORY_GB", "64")
    flags = ["--dataset", "synthetic", "--nodes", "100000000", "--consistency", "dc"]
    assert train.main([*flags, "--device", "cpu"]) == 2
    message = capsys.readouterr().err
    for part in ("needs about", "allows 64.0 GB", "--width 256 (", "--subset 4096 ("):
        assert part in message
    assert "--layers" not in message


def test_fit_refuses_too(monkeypatch):
    monkeypatch.setenv("GCLFAST_MEMORY_GB", "64")
    with pytest.raises(ValueError, match="Out of memory"):
        gclfast.NodeEmbedder(width=10**6, device="cpu").fit(random_graph(20, 5))
    monkeypatch.setenv("GCLFAST_MEMORY_GB", "plenty")
    with pytest.raises(ValueError, match="GCLFAST_MEMORY_GB must be a number"):
        gclfast.NodeEmbedder().fit(random_graph(20, 5))


@pytest.mark.parametrize(
    ("membership", "files", "limit"),
    [
        ("0::/", {"memory.max": 5000, "memory.swap.max": 0}, 5000),
        ("0::/a/b", {"a/memory.max": 700, "a/b/memory.max": "max"}, 700 + 2048),
        (
            "5:cpu:/x\n4:memory:/job",
            {
                "memory/job/memory.limit_in_bytes": 900,
                "memory/job/memory.memsw.limit_in_bytes": 950,
            },
            950,
        ),
    ],
)
def test_the_limit_minds_cgroups_at_every_level(tmp_path, monkeypatch, membership, files, limit):
    contents = {f"sys/fs/cgroup/{name}": value for name, value in files.items()}
    contents |= {"proc/self/cgroup": membership, "proc/meminfo": "SwapTotal:  2 kB"}
    for name, value in contents.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    monkeypatch.setattr(memory, "_ROOT", tmp_path)
    monkeypatch.delenv("GCLFAST_MEMORY_GB", raising=False)
    assert memory.memory_limit_bytes() == limit
