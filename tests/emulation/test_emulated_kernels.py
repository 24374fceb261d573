"""The CUDA sources, emulated on the host. Passing here is not a run on a GPU."""

from contextlib import contextmanager

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import gclfast
from emulation import emulator
from gclfast.features.nodes import prepared
from gclfast.models.nodes.trainer import NodeTrainer
from gclfast.models.whole_graphs import views
from gclfast.ops.cuda import minibatch
from support.bfloat16 import Bfloat16Suite
from support.collections import rings
from support.compare import evaluate
from support.cuda_paths import OnEachPath, PathSuite, take_path
from support.inputs import dependent, noise, random_graph
from support.outliers import OutlierSuite
from support.processes import run_rank_checks
from support.suites import GraphSuite, StatisticSuite
from support.switches import rough_products
from support.without_waits import SCHEDULED, WithoutWaitsSuite


@pytest.fixture
def device(module, monkeypatch):
    emulator.route(monkeypatch, module)
    return "cpu"


class TestStatistics(OnEachPath, StatisticSuite):
    pass


class TestOutliers(OnEachPath, OutlierSuite):
    examples = 2


class TestPaths(PathSuite):
    pass


class TestGraphs(GraphSuite):
    widths = (1, 129)


class TestBfloat16(Bfloat16Suite):
    pass


class TestWithoutWaits(WithoutWaitsSuite):
    @pytest.fixture
    def no_reads(self, monkeypatch):
        monkeypatch.setattr("gclfast.backend.inputs.is_readable", lambda _: False)

        @contextmanager
        def watching():
            with _HostReads() as reads:
                yield
            # A number that the host makes is no wait.
            assert [z for z in reads.found if z is not torch.ops.aten.lift_fresh.default] == []

        return watching


@pytest.mark.parametrize("name", SCHEDULED)
def test_a_scheduled_number_reaches_compiled_code_in_device_memory(device, name):
    graphs, (x, y) = [], dependent(40, 6, 6, torch.float32)
    torch.compiler.reset()

    def listed(graph, _):
        graphs.append(graph)
        return graph

    compiled = torch.compile(SCHEDULED[name], backend=listed, fullgraph=True)
    for value in (0.5, 0.4, 0.3, 0.2):
        torch.testing.assert_close(compiled(x, y, value), SCHEDULED[name](x, y, value))
    # The host's tensor of all an operation's numbers would be stacked.
    assert len(graphs) == 2 and "stack" not in graphs[1].code


def test_ranks_share_the_sweeps(module, tmp_path):
    outcomes = run_rank_checks(2, tmp_path, "--emulated", module.__file__)
    assert list(outcomes.values()) == [None] * 8


def test_dgcl_takes_the_gpus_side(device, monkeypatch):
    monkeypatch.setattr(views, "feature_coloring", None)
    settings = {"factors": 2, "width": 8, "epochs": 1, "batch_size": 12, "device": device}
    emulated, plain = (
        gclfast.GraphEmbedder(preset="paper", **settings, backend=backend)
        .fit(rings(12))
        .history[0]
        .loss
        for backend in ("native", "torch")
    )
    assert emulated == pytest.approx(plain, abs=1e-5)


def test_compiled_code_follows_the_rows_from_one_path_to_the_other(device, monkeypatch):
    monkeypatch.setattr(minibatch, "MOST_ROWS", 41)

    def losses(x, y):
        return loss(x, y) + gclfast.info_nce(x, y)

    torch.compiler.reset()
    loss = gclfast.TwoViewLoss("dc")
    compiled = torch.compile(losses, backend="aot_eager", fullgraph=True, dynamic=True)
    for n in (40, 41, 42, 43):
        inputs = dependent(n, 6, 6, torch.float32)
        torch.testing.assert_close(evaluate(compiled, *inputs), evaluate(losses, *inputs))


class _Products(TorchDispatchMode):
    """Records whether torch's switches allow each product to be rough."""

    def __init__(self):
        super().__init__()
        self.rough = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        if "mm" in operation.overloadpacket.__name__:
            matmul = torch.backends.cuda.matmul
            self.rough.append(matmul.allow_tf32 or matmul.allow_bf16_reduced_precision_reduction)
        return operation(*arguments, **(options or {}))


@pytest.mark.parametrize("consistency", ["mc", "dc", "infonce"])
def test_no_product_follows_torchs_switches(device, monkeypatch, consistency):
    take_path(monkeypatch, "sweeps")
    inputs = *dependent(40, 20, 20, torch.float32), noise(20, 20, dtype=torch.float32)
    with rough_products(), _Products() as products:
        evaluate(lambda a, b, w: gclfast.TwoViewLoss(consistency)(a, b, projection=w), *inputs)
        torch.mm(inputs[2], inputs[2])
    *ours, users = products.rough
    assert len(ours) > 6 and not any(ours) and users


class _HostReads(TorchDispatchMode):
    """Records the operations that make the host wait for a GPU."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(
            operation.tags
        )
        if operation is torch.ops.aten.index.Tensor:
            waits = any(index is not None and index.dtype == torch.bool for index in arguments[1])
        if waits or operation is torch.ops.aten.lift_fresh.default:
            self.found.append(operation)
        return operation(*arguments, **(options or {}))


@pytest.mark.parametrize(("path", "width"), [("minibatch", 8), ("sweeps", 8), ("sweeps", 24)])
@pytest.mark.parametrize("consistency", ["mc", "dc", "hsic-gaussian", "infonce"])
def test_an_epoch_reads_nothing_back(device, monkeypatch, consistency, path, width):
    take_path(monkeypatch, path)
    model = gclfast.NodeEmbedder(consistency=consistency, width=width, subset=30, device=device)
    trainer = NodeTrainer(prepared(random_graph(7 * width, 20)), model.config, model.backend)
    trainer.step(1)  # Uploads the features' transpose.
    with _HostReads() as reads:
        loss = trainer.step(2)
        assert reads.found == []
        loss.item()
    assert len(reads.found) == 1
