"""The `train` command under torchrun."""

import json
import os
import signal
import subprocess
import textwrap
import time
from pathlib import Path

import numpy as np
import pytest

from gclfast import Embeddings, InputError, NodeEmbedder, train
from gclfast.models.tensor_file import read_tensors
from gclfast.runtime.atomic import current
from support.processes import run_ranks, torchrun

JOB = ["--dataset", "synthetic", "--nodes", "501", "--width", "21", "--device", "cpu", "--json"]


def alone(capsys, *flags):
    assert train.main([*JOB, *map(str, flags)]) == 0
    return json.loads(capsys.readouterr().out)


def assert_same_embeddings(first, second):
    a, b = (np.load(folder / "embeddings.npz")["embeddings"] for folder in (first, second))
    assert np.linalg.norm(a - b) <= 1e-3 * np.linalg.norm(b)


@pytest.mark.thorough
def test_two_ranks_resume_one_process_and_only_one_speaks(tmp_path, capsys):
    expected = alone(capsys, "--epochs", 10, "--runs", 2, "--out", tmp_path / "one")
    out = ["--out", tmp_path / "two", "--runs", 2]
    alone(capsys, "--epochs", 4, "--checkpoint-every", 4, "--no-eval", *out)
    finished = run_ranks(2, "-m", "gclfast.train", *JOB, "--epochs", 10, "--resume", *out)
    assert finished.returncode == 0, finished.stderr
    metrics = json.loads(finished.stdout)
    assert metrics["ranks"] == 2
    assert metrics["loss"] == pytest.approx(expected["loss"], rel=1e-5)
    assert metrics["accuracy"]["runs"] == pytest.approx(expected["accuracy"]["runs"], abs=1)
    assert finished.stderr.count("Resuming seed 0 after epoch 4") == 1
    assert finished.stderr.count("Wrote") == 1
    assert_same_embeddings(tmp_path / "one", tmp_path / "two")


BEST = ["--preset", "best", "--batch-nodes", 100, "--epochs", 3, "--no-eval"]


def test_four_ranks_each_write_their_part_of_the_default_recipe(tmp_path, capsys):
    alone(capsys, *BEST, "--out", tmp_path / "one")
    out = tmp_path / "four"
    finished = run_ranks(4, "-m", "gclfast.train", *JOB, *BEST, "--formats=parquet", "--out", out)
    assert finished.returncode == 0, finished.stderr
    parts = [f"embeddings-0000{rank}-of-00004.parquet" for rank in range(4)]
    assert sorted(path.name for path in out.glob("*parquet")) == parts
    assert not any(path.is_dir() for path in out.iterdir())
    found, expected = (Embeddings.load(folder) for folder in (out, tmp_path / "one"))
    assert [*found] == [*expected] and len(found.suggest_links(3, id=7)) == 3
    assert np.linalg.norm(found.values - expected.values) <= 1e-3 * np.linalg.norm(expected.values)
    (out / parts[2]).unlink()
    with pytest.raises(InputError, match=r"00002-of-00004\.parquet is missing"):
        Embeddings.load(out)


@pytest.mark.thorough
def test_repeated_rows_give_the_ranks_the_same_landmarks(tmp_path, capsys):
    # Each hub has many leaves, whose rows are equal but for rounding.
    lines = (f"{k},{k // 4}\n{k // 4},{k // 4 * 7 % 600}" for k in range(600, 2400))
    (edges := tmp_path / "edges.csv").write_text("source,target\n" + "\n".join(lines))
    job = ["--edges", str(edges), "--width=24", "--epochs=0", "--device=cpu", "--no-eval", "--out"]
    assert train.main([*job, str(tmp_path / "one")]) == 0
    finished = run_ranks(3, "-m", "gclfast.train", *job, tmp_path / "three")
    assert finished.returncode == 0, finished.stderr
    # Rounding turns the axes of nearly equal variance, which leaves the rows' products alone.
    models = [NodeEmbedder.load(tmp_path / name) for name in ("one", "three")]
    a, b = (model.encoder.blend.landmarks for model in models)
    assert a.any() and (a @ a.T - b @ b.T).abs().max() < 1e-4
    a, b = (Embeddings.load(tmp_path / name).values for name in ("one", "three"))
    assert np.linalg.norm(a @ a.T - b @ b.T) <= 5e-3 * np.linalg.norm(b @ b.T)


@pytest.mark.thorough
def test_rank_0_gathers_if_another_does_not_see_the_folder(tmp_path, capsys):
    alone(capsys, *BEST, "--out", tmp_path / "one")
    script = tmp_path / "job.py"
    script.write_text(
        "import os, sys\nfrom gclfast import train\n"
        f"out = os.path.join({str(tmp_path)!r}, os.environ['RANK'])\n"
        "sys.exit(train.main([*sys.argv[1:], '--out', out]))"
    )
    finished = run_ranks(2, script, *JOB, *BEST, "--formats=parquet")
    assert finished.returncode == 0, finished.stderr
    found, expected = (Embeddings.load(tmp_path / name).values for name in ("0", "one"))
    assert (tmp_path / "0/embeddings.parquet").exists() and not (tmp_path / "1").exists()
    assert np.linalg.norm(found - expected) <= 1e-3 * np.linalg.norm(expected)


def test_bad_input_on_one_rank_is_reported_once(tmp_path):
    (tmp_path / "edges0.txt").write_text("1 2\n2 3\n")
    script = tmp_path / "job.py"
    script.write_text(
        "import os, sys\nfrom gclfast import train\n"
        f"edges = os.path.join({str(tmp_path)!r}, 'edges' + os.environ['RANK'] + '.txt')\n"
        "sys.exit(train.main(['--edges', edges, '--device', 'cpu']))\n"
    )
    finished = run_ranks(2, script)
    assert finished.returncode != 0
    (message,) = (line for line in finished.stderr.splitlines() if line.startswith("error:"))
    assert "Rank 1" in message
    assert "edges1.txt" in message
    assert "gclfast/" not in finished.stderr  # No traceback of ours.


_PATCHED_JOB = """
import os, pathlib, sys, time
from datetime import timedelta
from torch import distributed
import gclfast
from gclfast import errors, train
from gclfast.runtime import ranks
from gclfast.commands import launch, process

folder, rank = pathlib.Path(__file__).parent, os.environ["RANK"]

def wait_for(name):
    deadline = time.monotonic() + 60
    while not (folder / name).exists():
        assert time.monotonic() < deadline, name + " never came"
        time.sleep(0.01)

def main():
    status = train.main(sys.argv[1:])
    (folder / ("done" + rank)).touch()
    return status

{patch}
process.run_and_exit(main)
"""


def run_patched(folder, patch):
    script = folder / "job.py"
    script.write_text(_PATCHED_JOB.format(patch=textwrap.dedent(patch)))
    return run_ranks(2, script, *JOB, "--epochs", 2)


@pytest.mark.thorough
def test_a_frozen_rank_is_noticed_after_the_timeout(tmp_path):
    finished = run_patched(
        tmp_path,
        """
        launch.TIMEOUT = timedelta(seconds=4)
        # Joining has the same timeout, so neither rank may be late with its imports.
        (folder / ("ready" + rank)).touch()
        wait_for("ready0"), wait_for("ready1")
        if rank == "1":
            gclfast.NodeEmbedder.fit_own_rows = lambda *_, **__: wait_for("the end of the freeze")
        """,
    )
    assert finished.returncode != 0
    assert "error: Rank 0 lost touch with the others" in finished.stderr
    assert "never came" not in finished.stderr


@pytest.mark.thorough
def test_the_others_finish_before_rank_0_scores(tmp_path):
    finished = run_patched(
        tmp_path,
        """
        destroy, transform = distributed.destroy_process_group, gclfast.NodeEmbedder.transform
        # NCCL's shutdown waits for every rank, so gloo's is made to do so too.
        distributed.destroy_process_group = lambda: distributed.barrier() or destroy()
        gclfast.NodeEmbedder.transform = lambda *given: wait_for("done1") or transform(*given)
        """,
    )
    assert finished.returncode == 0, finished.stderr
    metrics = json.loads(finished.stdout)
    assert metrics["ranks"] == 2 and "accuracy" in metrics


def test_an_error_in_scoring_is_reported_without_the_group(tmp_path):
    finished = run_patched(
        tmp_path,
        """
        def diverge(*_):
            raise ranks.on_all_ranks(errors.DivergedError("The control diverged."))

        gclfast.NodeEmbedder.transform = diverge
        """,
    )
    assert finished.returncode != 0
    assert finished.stderr.count("error: The control diverged.") == 1
    assert "gclfast/" not in finished.stderr  # No traceback of ours.


def _rank_processes(launcher):
    children = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split()
    return sorted(map(int, children))


@pytest.mark.skipif(not Path("/proc/thread-self/children").exists(), reason="needs Linux")
@pytest.mark.parametrize("ending", ["a rank is killed", "Ctrl-C"])
@pytest.mark.thorough
def test_an_ended_job_leaves_a_checkpoint_that_one_process_resumes(tmp_path, capsys, ending):
    out = ["--out", tmp_path / "two", "--checkpoint-every", 1, "--no-eval"]
    command, environment = torchrun(2, "-m", "gclfast.train", *JOB, "--epochs", 10**6, *out)
    with open(tmp_path / "log", "w") as log:
        launcher = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 300
        while not (tmp_path / "two" / "checkpoint-seed0.safetensors").exists():
            assert launcher.poll() is None and time.monotonic() < deadline
            time.sleep(0.01)
        if ending == "Ctrl-C":
            launcher.send_signal(signal.SIGINT)
        else:
            os.kill(_rank_processes(launcher)[-1], signal.SIGKILL)
        assert launcher.wait(120) != 0
    finally:
        launcher.terminate()
    said = (tmp_path / "log").read_text()
    assert said.count("add --resume" if ending == "Ctrl-C" else "lost touch with the others") == 1

    stored = stored_epochs(tmp_path / "two")
    alone(capsys, "--epochs", stored + 2, "--resume", *out)
    alone(capsys, "--epochs", stored + 2, "--no-eval", "--out", tmp_path / "one")
    assert_same_embeddings(tmp_path / "one", tmp_path / "two")


def stored_epochs(folder):
    return len(read_tensors(current(folder, "checkpoint-seed0.safetensors"), "")[1]["history"])


def test_the_group_outlives_the_command(tmp_path):
    # Its destructor can deadlock in torch 2.6.
    (script := tmp_path / "job.py").write_text(
        "import weakref\n"
        "from gclfast.commands.launch import on_ranks\n"
        "seen = []\n"
        "on_ranks(lambda ranks: seen.append(weakref.ref(ranks.group)))\n"
        "print(seen[0]() is not None)\n"
    )
    assert run_ranks(1, script).stdout.split() == ["True"]
