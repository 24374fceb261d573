import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from gclfast.backend import choice as backend
from gclfast.errors import BackendError
from gclfast.ops import native

ROOT = Path(__file__).parents[2]
KNOWN = {"70", "75", "80", "86", "89", "90"}


@pytest.fixture
def cuda(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from buildtools import cuda

    return cuda


@pytest.mark.parametrize(
    ("requested", "expected"),
    [
        ("", {"80": False, "90": True}),
        ("8.0;9.0a", {"80": False, "90a": False}),
        ("7.0 8.6+PTX 8.6", {"70": False, "86": True}),
        ("Ampere", {"80": False, "86": True}),
    ],
)
def test_architecture_lists(cuda, requested, expected):
    assert cuda.chosen_architectures(requested, KNOWN) == expected


def test_the_gpus_that_are_present_decide(cuda, monkeypatch, tmp_path):
    (program := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 8.6; echo 12.0; echo 8.6\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert cuda.chosen_architectures("", KNOWN, cuda.present_architectures()) == {
        "86": False,
        "90": True,
    }
    program.unlink()
    assert cuda.present_architectures() == []


@pytest.mark.parametrize("requested", ["12.0", "sm_90", "8.0;x"])
def test_an_architecture_that_nvcc_lacks_is_an_error(cuda, requested):
    with pytest.raises(SystemExit, match=r"this nvcc builds for 7\.0, 7\.5"):
        cuda.chosen_architectures(requested, KNOWN)


def test_the_three_modes_without_nvcc(cuda, monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    for mode, reason in (("auto", "nvcc was not found"), ("off", "GCLFAST_CUDA was off")):
        monkeypatch.setenv("GCLFAST_CUDA", mode)
        assert cuda.find_toolkit().startswith(reason)
    for mode, message in (("require", "nvcc was not found"), ("yes", "auto, require or off")):
        monkeypatch.setenv("GCLFAST_CUDA", mode)
        with pytest.raises(SystemExit, match=message):
            cuda.find_toolkit()


def test_a_cuda_tensor_without_the_module_warns_or_raises(monkeypatch):
    monkeypatch.setattr(native.cpu_module(), "cuda_note", "nvcc was not found")
    monkeypatch.setattr(native, "missing_cuda", native._load_cuda())
    fix, device = r"nvcc was not found.*GCLFAST_CUDA=require pip install \.", torch.device("cuda")
    with pytest.warns(RuntimeWarning, match=fix):
        assert not backend.choose_backend("hsic", "auto", device).native
    with pytest.raises(BackendError, match=fix):
        backend.choose_backend("hsic", "native", device)


def test_a_gpu_that_cannot_run_the_module_warns_or_raises(monkeypatch):
    monkeypatch.setattr(native, "missing_cuda", None)
    monkeypatch.setattr(native, "gpu_problem", lambda index: f"no kernel image for {index}")
    with pytest.warns(RuntimeWarning, match="no kernel image for 1"):
        assert not backend.choose_backend("hsic", "auto", torch.device("cuda:1")).native
    with pytest.raises(BackendError, match="no kernel image"):
        backend.choose_backend("hsic", "native", torch.device("cuda:1"))


def test_compiled_code_also_falls_back_from_a_gpu_that_cannot_run_the_module(monkeypatch):
    monkeypatch.setattr(native, "missing_cuda", None)
    monkeypatch.setattr(native, "gpu_problem", lambda index: "no kernel image" if index else None)
    monkeypatch.setattr(backend, "first_use_problem", lambda _: None)

    @torch.compile(backend="eager", fullgraph=True)
    def marked(x, device):
        return x + backend.choose_backend("hsic", "auto", device).native

    assert marked(torch.zeros(()), torch.device("cuda:0")) == 1
    with pytest.warns(RuntimeWarning, match="no kernel image"):
        assert marked(torch.zeros(()), torch.device("cuda:1")) == 0


def test_only_a_gpu_that_works_is_remembered(monkeypatch):
    answers = iter(["out of memory", "", "never asked"])
    module = SimpleNamespace(architectures="90", device_problem=lambda _: next(answers))
    monkeypatch.setattr(native, "_cuda", module)
    monkeypatch.setattr(native, "_working_gpus", set())
    monkeypatch.setattr(torch.cuda, "device", lambda _: nullcontext())
    assert "out of memory" in native.gpu_problem(0)
    assert [native.gpu_problem(0), native.gpu_problem(0)] == [None, None]


@pytest.mark.skipif(native.missing_cuda is not None, reason="built without CUDA")
def test_the_real_module_imports_without_a_driver_and_refuses_host_memory():
    x = torch.ones(2, 2)
    with pytest.raises(ValueError, match="device that this module cannot reach"):
        native.call(
            native._cuda.matrix_correlation,
            (0, 1, 0),
            None,
            [x, x, torch.empty(3, 5).double(), torch.empty(())],
            {},
        )


def test_the_kernels_use_no_atomics():
    sources = [*(ROOT / "csrc/cuda").iterdir(), *(ROOT / "csrc/common").iterdir()]
    assert not [path.name for path in sources if re.search(r"atomic[A-Z]", path.read_text())]


@pytest.mark.slow
def test_an_install_without_nvcc_works_and_says_why(tmp_path):
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "build", "*.so")
    )
    environment = os.environ | {
        "CUDA_HOME": str(tmp_path),
        "GCLFAST_CUDA": "auto",
        "PYTHONPATH": str(tmp_path / "site"),
    }
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path / "site"]
    subprocess.run([*install, source], env=environment, check=True)
    command = [sys.executable, "-m", "gclfast.info", "--json"]
    facts = json.loads(subprocess.check_output(command, env=environment, cwd=tmp_path))
    assert (facts["cuda_built"], facts["cuda_archs"]) == (False, [])
    assert "nvcc was not found" in facts["cuda_problem"]


def test_a_missing_compiler_is_named(cuda, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(SystemExit, match=r"needs a C\+\+17 compiler, and 'no-such-compiler'"):
        cuda.host.compile_command()
