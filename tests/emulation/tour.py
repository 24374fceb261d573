"""Runs every CUDA kernel once against the reference: `python tour.py MODULE [CHECK ...]`."""

import sys

import pytest
import torch

from emulation import emulator
from support.bfloat16 import Bfloat16Suite
from support.compare import STATISTICS, assert_matches_reference
from support.inputs import dependent, hard
from support.suites import GraphSuite, StatisticSuite


def moments():
    for name in ("mc", "mc-dcd", "dcd-masked", "rv-sr", "hsic-unbiased"):
        for n, width in ((5, 1), (75, 33)):
            assert_matches_reference(STATISTICS[name], *dependent(n, width, width, torch.float32))


def narrow():
    for name in ("dcor", "dcor-0.5", "gaussian", "infonce"):
        for dtype, width in ((torch.float32, 3), (torch.float32, 13), (torch.float64, 7)):
            assert_matches_reference(STATISTICS[name], *dependent(131, width, width, dtype))


def panels():
    for name in ("dcor", "gaussian-unbiased", "infonce"):
        assert_matches_reference(STATISTICS[name], *hard("near-duplicates", 99, 19))
    StatisticSuite().test_one_narrow_input_beside_a_wide_one("cpu")
    assert_matches_reference(STATISTICS["rv"], *dependent(21, 33, 5))
    StatisticSuite().test_gaussian_kernel_that_underflows_float32("cpu")


def sparse():
    suite = GraphSuite()
    suite.widths = (5,)
    suite.test_sparse_layers_match_the_reference("cpu", torch.float32)
    Bfloat16Suite().test_sparse_layers("cpu", 33)


if __name__ == "__main__":
    emulator.route(pytest.MonkeyPatch(), emulator.load(sys.argv[1]))
    for check in (moments, narrow, panels, sparse):
        if check.__name__ in sys.argv[2:] or not sys.argv[2:]:
            check()
            print(check.__name__, "agrees", flush=True)
