"""The CUDA sources, emulated on the host. Passing here is not a run on a GPU."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import gclfast
from emulation import emulator
from gclfast.nodes.trainer import Trainer
from support.bfloat16 import Bfloat16Suite
from support.compare import STATISTICS, assert_matches_reference
from support.inputs import dependent, hard, random_graph
from support.processes import run_rank_checks
from support.suites import GraphSuite, StatisticSuite


@pytest.fixture(scope="session")
def module(build_folder):
    return emulator.load(emulator.build(build_folder))


@pytest.fixture
def device(module, monkeypatch):
    emulator.route(monkeypatch, module)
    return "cpu"


class TestStatistics(StatisticSuite):
    pass


class TestGraphs(GraphSuite):
    widths = (1, 129)


class TestBfloat16(Bfloat16Suite):
    pass


def test_ranks_share_the_sweeps(module, tmp_path):
    outcomes = run_rank_checks(2, tmp_path, "--emulated", module.__file__)
    assert list(outcomes.values()) == [None] * 6


@pytest.mark.parametrize(
    ("name", "n", "width"),
    [
        ("mc-dcd", 1100, 70),
        ("rv", 70_001, 1),
        ("dcor", 700, 16),
        ("gaussian-cka", 1030, 2),
        ("infonce", 700, 5),
    ],
)
def test_inputs_that_span_several_blocks(device, name, n, width):
    assert_matches_reference(STATISTICS[name], *dependent(n, width, width, torch.float32))


def test_a_huge_constant_column_beside_tiny_ones(device):
    x, y = hard("tiny", 40, 3)
    assert_matches_reference(STATISTICS["dcor"], x.index_fill(1, torch.tensor(0), 1e30), y)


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


@pytest.mark.parametrize("width", [8, 24])
@pytest.mark.parametrize("consistency", ["mc", "dc", "hsic-gaussian", "infonce"])
def test_an_epoch_reads_nothing_back(device, consistency, width):
    model = gclfast.NodeEmbedder(consistency=consistency, width=width, subset=30, device=device)
    # Too few rows to fold the last layer, which on a GPU is never done.
    trainer = Trainer(random_graph(5 * width, 20), model.config, model.operands)
    trainer.step(1)  # Uploads the features' transpose.
    with _HostReads() as reads:
        loss = trainer.step(2)
        assert reads.found == []
        loss.item()
    assert len(reads.found) == 1
