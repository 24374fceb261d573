"""The suites of the CPU, and what only a real GPU can show."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

import gclfast
from gclfast import train
from gclfast.backend.native import NativeBackend
from gclfast.commands import info
from gclfast.features.nodes import prepared
from gclfast.models.nodes.trainer import NodeTrainer
from gclfast.ops import native
from support.bfloat16 import Bfloat16Suite
from support.compare import STATISTICS, assert_matches_reference, evaluate
from support.cuda_paths import PATHS, OnEachPath, PathSuite, take_path
from support.inputs import dependent, noise, random_graph
from support.outliers import OutlierSuite
from support.processes import run_rank_checks
from support.suites import GraphSuite, StatisticSuite
from support.switches import never_waiting, rough_products
from support.without_waits import SCHEDULED, WithoutWaitsSuite

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no GPU")
FAMILIES = ["mc-dcd", "dcor", "gaussian-cka", "infonce"]


@pytest.fixture
def device():
    return "cuda"


class TestStatistics(OnEachPath, StatisticSuite):
    pass


class TestOutliers(OnEachPath, OutlierSuite):
    pass


class TestPaths(PathSuite):
    pass


class TestGraphs(GraphSuite):
    pass


class TestWithoutWaits(WithoutWaitsSuite):
    @pytest.fixture
    def no_reads(self):
        return never_waiting


def test_every_check_on_first_use_passes(capsys):
    assert info.main(["--check", "--json"]) == 0
    assert {*json.loads(capsys.readouterr().out)["checks"].values()} == {"ok"}


@pytest.mark.parametrize("name", SCHEDULED)
def test_a_schedule_does_not_freeze_in_compiled_cuda_graphs(name):
    x, y = (z.cuda() for z in dependent(200, 16, 16, torch.float32))
    torch.compiler.reset()
    compiled = torch.compile(SCHEDULED[name], mode="reduce-overhead", fullgraph=True)
    for value in torch.linspace(0.9, 0.1, 12).tolist():
        torch.testing.assert_close(compiled(x, y, value), SCHEDULED[name](x, y, value))


@pytest.mark.parametrize("default", ["cpu", "cuda"])
@pytest.mark.filterwarnings("ignore")
def test_the_default_recipe_and_its_answers_agree_with_the_cpu(default, tmp_path):
    graph = replace(random_graph(150, 20), labels=np.arange(150) % 3)
    wanted = ["similar", "links", "communities", "labels"]
    model = gclfast.NodeEmbedder(width=8, epochs=0)
    with torch.device(default):
        found = gclfast.run(model, graph, ["links", "classes", "clusters"], wanted)
        found.save(tmp_path)
    expected = gclfast.NodeEmbedder.load(tmp_path, device="cpu").embed(graph)
    assert found.metrics["device"] == "cuda"
    for answer, frame in (("similar", expected.similar()), ("links", expected.suggest_links())):
        assert (found.answers[answer].iloc[:, 1] == frame.iloc[:, 1]).mean() > 0.9


class TestBfloat16(Bfloat16Suite):
    pass


@pytest.mark.parametrize("backend", ["gloo", "cpu:gloo,cuda:nccl"])
def test_ranks(tmp_path, backend):
    # Only gloo lets two ranks share one GPU.
    ranks = 2 if backend == "gloo" else min(torch.cuda.device_count(), 3)
    outcomes = run_rank_checks(ranks, tmp_path, "--device", "cuda", "--backend", backend)
    assert {name: fault for name, fault in outcomes.items() if fault} == {}


def test_a_job_too_large_for_the_gpu_is_refused(capsys, monkeypatch):
    monkeypatch.setenv("GCLFAST_MEMORY_GB", "1e6")
    assert train.main(["--dataset", "synthetic", "--nodes", "500000000"]) == 2
    assert "the GPU allows" in capsys.readouterr().err


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("width", [16, 130])
def test_several_panels_agree_with_the_cpu_and_repeat_exactly(name, width):
    inputs, function = dependent(9001, width, width, torch.float32), STATISTICS[name].function
    first, second, expected = (
        evaluate(function, *inputs, device=place, backend="native")
        for place in ("cuda", "cuda", "cpu")
    )
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    assert first[0] == pytest.approx(expected[0], abs=4e-6, rel=4e-6)
    for gradient, wanted in zip(first[1], expected[1], strict=True):
        assert (gradient - wanted).norm() <= 2e-4 * wanted.norm()


@pytest.mark.parametrize("name", [*FAMILIES, "sparse"])
@pytest.mark.parametrize("width", [8, 40])
@pytest.mark.parametrize("path", PATHS)
def test_work_follows_the_current_stream(monkeypatch, name, width, path):
    take_path(monkeypatch, path)
    x, y = (z.cuda() for z in dependent(500, width, width, torch.float32))
    adjacency = NativeBackend(x.device).adjacency(random_graph(500, 2).adjacency)

    def gradient(z):
        if name == "sparse":
            value = (
                adjacency.normalized(1, 0.5)
                .propagate_twice_(z.requires_grad_().clone(), y[0])
                .square()
                .sum()
            )
        else:
            value = STATISTICS[name].function(z.requires_grad_(), y, backend="native")
        torch.cuda._sleep(100_000_000)
        return torch.autograd.grad(3 * value, z)[0]

    expected, late = gradient(x.clone()), torch.zeros_like(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        # A kernel on any other stream would run during these delays, and see stale memory.
        torch.cuda._sleep(100_000_000)
        found = gradient(late.copy_(x))
    torch.cuda.synchronize()
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("name", STATISTICS)
def test_the_reference_runs_on_the_gpu(name):
    inputs, function = dependent(99, 7, 7), STATISTICS[name].function
    torch.testing.assert_close(
        *(evaluate(function, *inputs, device=place, backend="torch") for place in ("cuda", "cpu"))
    )


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
@pytest.mark.parametrize("name", FAMILIES)
def test_work_follows_the_tensors_device(name):
    assert_matches_reference(STATISTICS[name], *dependent(99, 40, 40, torch.float32), "cuda:1")
    assert torch.cuda.current_device() == 0


@pytest.mark.parametrize("name", [*FAMILIES, "infonce-cold"])
def test_tf32_changes_nothing(name):
    # Nearly equal views make the gradients small, so that rough products would show.
    x = noise(1100, 72, dtype=torch.float32)
    inputs = x, x + 0.1 * noise(1100, 72, seed=1, dtype=torch.float32)
    run = partial(evaluate, STATISTICS[name].function, *inputs, device="cuda", backend="native")
    expected = run()
    with rough_products():
        torch.testing.assert_close(run(), expected, atol=0, rtol=0)
        assert torch.backends.cuda.matmul.allow_tf32


@pytest.mark.parametrize("name", FAMILIES)
def test_autocast_and_compile_change_nothing(name):
    x, y = (z.cuda() for z in dependent(500, 40, 40, torch.float32))
    function = gclfast.TwoViewLoss() if name == "mc-dcd" else STATISTICS[name].function
    expected = evaluate(function, x, y, device="cuda")
    with torch.autocast("cuda"):
        torch.testing.assert_close(evaluate(function, x, y, device="cuda"), expected)
    torch.testing.assert_close(evaluate(torch.compile(function), x, y, device="cuda"), expected)


@pytest.mark.parametrize("width", [16, 64])
def test_no_buffer_holds_all_pairs(width):
    x, y = (z.cuda().requires_grad_() for z in dependent(50_000, width, width, torch.float32))
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    gclfast.distance_correlation(x, y, backend="native").backward()
    assert torch.cuda.max_memory_allocated() - before < 400e6


@pytest.mark.parametrize("consistency", ["mc", "dc", "hsic-gaussian", "infonce"])
@pytest.mark.parametrize("path", PATHS)
def test_an_epoch_does_not_wait_for_the_gpu(monkeypatch, consistency, path):
    take_path(monkeypatch, path)
    model = gclfast.NodeEmbedder(consistency=consistency, width=32, subset=200, backend="native")
    trainer = NodeTrainer(prepared(random_graph(500, 50)), model.config, model.backend)
    trainer.step(1)
    with never_waiting():
        loss = trainer.step(2)
    assert loss.is_cuda
    assert loss.isfinite()


def test_arguments_on_the_host_do_not_wait_for_the_gpu():
    x, y = dependent(50, 6, 6)
    rows, mask, weight = torch.arange(0, 50, 2), noise(6, 6).abs(), noise(6, 4).requires_grad_()

    def losses(a, b):
        return [
            gclfast.TwoViewLoss("dc")(a, b, rows=rows, projection=weight),
            gclfast.channel_decorrelation(a, b, mask=mask),
            gclfast.distance_correlation(a, y.numpy()),
        ]

    on_gpu = x.cuda(), y.cuda()
    with never_waiting():
        found = losses(*on_gpu)
    expected = losses(x, y)
    torch.testing.assert_close(found, expected, check_device=False)
    torch.testing.assert_close(*(torch.autograd.grad(z[0], weight) for z in (found, expected)))


@pytest.mark.parametrize("index", [-1, 50])
def test_rows_on_the_host_are_checked_before_they_move(index):
    x, y = (z.cuda() for z in dependent(50, 6, 6))
    with pytest.raises(ValueError, match="rows must index the 50 rows"):
        gclfast.TwoViewLoss("dc")(x, y, rows=torch.tensor([0, index]))


def test_the_command_picks_the_gpu(capsys):
    assert native.gpu_problem(0) is None
    assert (
        train.main(["--dataset", "synthetic", "--nodes", "2000", "--epochs", "10", "--json"]) == 0
    )
    metrics = json.loads(capsys.readouterr().out)
    assert (metrics["device"], metrics["backend"]) == ("cuda", "native")
    assert metrics["accuracy"]["mean"] > metrics["baselines"]["raw_features"]["mean"]
