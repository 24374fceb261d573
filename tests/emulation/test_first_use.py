"""The check that a process runs before it trusts a GPU."""

import pytest
import torch

from emulation import emulator
from gclfast.backend import checks, choice
from gclfast.errors import BackendError
from gclfast.ops import native
from gclfast.ops.cuda import tensor_cores

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)
BUG = emulator.Fault("panel_sums.cu", "panel_sums.cu", "diagonal() ? 1 : 2)", "diagonal() ? 2 : 2)")


@pytest.fixture
def runs(monkeypatch):
    """Let the checks of cuda:0 run on the emulator, and count them."""
    found, faults = [], checks.faults
    monkeypatch.setattr(checks, "faults", lambda _: found.append(faults(CPU)) or found[-1])
    monkeypatch.setattr(checks, "_verdicts", {})
    monkeypatch.setattr(tensor_cores, "distrusted", set())
    monkeypatch.setattr(native, "missing_cuda", None)
    monkeypatch.setattr(native, "gpu_problem", lambda _: None)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    emulator.use_tensor_cores(monkeypatch, tensor_cores.FEWEST_COLUMNS)
    return found


def test_sound_kernels_are_checked_once_whatever_the_callers_modes(module, runs, monkeypatch):
    emulator.route(monkeypatch, module)
    state = torch.get_rng_state()
    with torch.inference_mode(), torch.autocast("cpu"):
        assert all(choice.choose_backend("loss", "native", GPU).native for _ in range(2))
    assert runs == [dict.fromkeys(checks.CHECKS)] and torch.equal(state, torch.get_rng_state())


def test_nothing_is_checked_during_a_capture(runs, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
    assert choice.choose_backend("loss", "auto", GPU).native and not runs and not checks._verdicts


@pytest.mark.thorough
def test_a_planted_bug_sends_the_work_to_plain_pytorch(build_folder, runs, monkeypatch):
    path = emulator.build(build_folder, fault=BUG)
    emulator.route(monkeypatch, emulator.load(path, "planted"))
    with pytest.warns(RuntimeWarning, match="panels: off by .* Please report"):
        assert not choice.choose_backend("loss", "auto", GPU).native
    with pytest.raises(BackendError, match="differ from the reference"):
        choice.choose_backend("loss", "native", GPU)
    assert len(runs) == 1 and runs[0]["distances, minibatch"] is None


def test_rough_tensor_cores_are_only_left_out(module, runs, monkeypatch):
    emulator.route(monkeypatch, module)
    monkeypatch.setattr(tensor_cores, "FOR_GRADIENTS", 1)
    with pytest.warns(RuntimeWarning, match="will not use the tensor cores"):
        assert choice.choose_backend("loss", "native", GPU).native
    assert tensor_cores.distrusted == {GPU}
