import json

import pytest
import torch

import gclfast
from gclfast import train
from gclfast.models.nodes.precision import float32_note
from gclfast.ops import native
from support.bfloat16 import Bfloat16Suite
from support.inputs import random_graph


@pytest.fixture
def device(isa):
    return "cpu"


class TestKernels(Bfloat16Suite):
    pass


def test_without_the_instructions_it_says_that_it_uses_float32(monkeypatch, capsys):
    monkeypatch.setenv("GCLFAST_ISA", "portable")
    graph, settings = random_graph(40, 9), {"width": 8, "epochs": 2, "device": "cpu"}
    with pytest.warns(RuntimeWarning, match="Using float32 instead of bf16"):
        model = gclfast.NodeEmbedder(preset="paper", precision="bf16", **settings).fit(graph)
    exact = gclfast.NodeEmbedder(preset="paper", **settings).fit(graph)
    assert torch.equal(model.transform(graph), exact.transform(graph))

    flags = "--dataset synthetic --nodes 50 --width 8 --epochs 1 --device cpu --no-eval --json"
    assert train.main([*flags.split(), "--precision", "bf16"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["precision"] == "float32"
    assert "Using float32 instead of bf16" in printed.err


@pytest.mark.parametrize("faster", [False, True])
def test_instructions_that_are_slower_than_float32s_are_not_used(monkeypatch, faster):
    monkeypatch.setattr(native.cpu_module(), "bfloat16_supported", lambda _: True)
    monkeypatch.setattr(native.cpu_module(), "bfloat16_is_faster", lambda: faster)
    note = float32_note(gclfast.NodeEmbedder(device="cpu").backend, "bf16")
    assert note is None if faster else "slower than its float32 ones" in note
