"""What the CUDA path asks of a GPU. These are counts, so they are the same on every machine."""

from functools import partial

import pytest
import torch

import gclfast
from emulation.counting import counted, loss_counts
from gclfast.features.nodes import prepared
from gclfast.models.nodes.trainer import NodeTrainer
from support.inputs import random_graph


@pytest.mark.parametrize(
    ("function", "most"),
    [
        pytest.param(gclfast.distance_correlation, 8, id="dcor"),
        pytest.param(gclfast.hsic, 8, id="hsic"),
        pytest.param(gclfast.TwoViewLoss(), 8, id="mc-dcd"),
        pytest.param(gclfast.info_nce, 9, id="infonce"),
        pytest.param(partial(gclfast.hsic, kernel="gaussian"), 13, id="gaussian"),
    ],
)
def test_a_minibatch_takes_one_call_each_way_and_few_launches(module, function, most):
    counts = loss_counts(module, function, 256, 128, 128)
    assert counts.native_calls == 2
    assert 2 < counts.launches <= most


def test_the_columns_of_many_rows_are_sorted_in_few_operations(module):
    x = torch.ones(100_000, 4)
    assert counted(module, lambda: partial(gclfast.distance_correlation_matrix, x)).launches <= 200


def test_a_wide_layer_of_cka_takes_few_operations(module):
    layers = [torch.ones(128, 50_000)]
    assert counted(module, lambda: partial(gclfast.CKA().update, layers, layers)).launches <= 20


def test_panels_do_not_thin_out_as_the_rows_grow(module):
    counts = loss_counts(module, gclfast.distance_correlation, 100_000, 512, 512)
    assert 325 < counts.launches <= 4000


def test_a_narrow_input_beside_a_wide_one_needs_no_panels(module):
    narrow, wide = (
        loss_counts(module, gclfast.distance_correlation, 30_000, 64, width) for width in (1, 5)
    )
    assert narrow.launches <= 400 < wide.launches


def test_the_moments_make_no_float64_copy(module):
    counts = loss_counts(module, gclfast.TwoViewLoss(), 34_493, 512, 512)
    inputs = 2 * 4 * 34_493 * 512
    assert 5 * inputs < counts.bytes_outside_products <= 1.1e9


def test_an_epoch_takes_few_launches(module):
    graph = random_graph(34_493, 100, 0.02)

    def prepare():
        model = gclfast.NodeEmbedder(preset="paper", width=512, device="cpu")
        return partial(NodeTrainer(prepared(graph), model.config, model.backend).step, 1)

    assert counted(module, prepare).launches <= 110


def test_the_count_sees_torchs_launches_and_its_hidden_copies(module):
    x = torch.ones(100, 10)
    counts = counted(module, lambda: lambda: (x.T @ x).sum(0, dtype=torch.float64)[:3])
    assert (counts.launches, counts.bytes_outside_products) == (3, 400 + 1600 + 80)
