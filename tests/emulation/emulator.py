"""Builds the CUDA module's sources as host code, and routes the package's kernels to the result."""

import importlib.util
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import torch

from gclfast.ops import dispatch, native
from gclfast.ops.cuda import tensor_cores
from gclfast.ops.cuda.kernels import CudaKernels

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


class Fault(NamedTuple):
    """A bug to plant: in csrc/cuda/`path`, which `source` compiles, `old` becomes `new`."""

    path: str
    source: str
    old: str
    new: str
    sanitized: bool = False


def build(folder, *, sanitized=False, fault=None):
    """Return the module's path. Variants in one folder share the objects that they can."""
    sys.path.append(str(ROOT))
    from buildtools import host
    from buildtools.plan import BuildPlan

    plan = BuildPlan(ROOT / "csrc", folder)
    variant, checks = ("sanitized", SANITIZERS) if sanitized else ("plain", [])
    emulated = ["-DGCLFAST_EMULATED", f"-I{HERE / 'include'}"]
    command = [*host.compile_command(), "-O1", *checks, *emulated, "-x", "c++"]
    entry = [*host.binding_command(), *emulated, '-DGCLFAST_CUDA_ARCHITECTURES=""']
    objects = host.add_bindings(plan, "emulated")
    for source in sorted((ROOT / "csrc/bindings").glob("cuda_*.cpp")):
        objects.append(plan.compile(entry, source, "bindings"))
    objects.append(
        plan.compile([*host.compile_command(), "-O2", *emulated], HERE / "fibers.cpp", "scheduler")
    )
    name = variant
    for source in sorted((ROOT / "csrc/cuda").glob("*.cu")):
        if fault is None or source.name != fault.source:
            objects.append(plan.compile(command, source, variant))
            continue
        name = f"fault-{len(list(folder.glob('fault-*')))}"
        copy = shutil.copytree(source.parent, folder / name / "cuda")
        text = (copy / fault.path).read_text()
        assert fault.old in text, f"the fault no longer applies to {fault.path}"
        (copy / fault.path).write_text(text.replace(fault.old, fault.new, 1))
        objects.append(plan.compile([*command, f"-I{copy.parent}"], copy / source.name, name))
    target = folder / name / "_gclfast_cuda.so"
    plan.link([*host.link_command(), *checks], objects, target)
    plan.run()
    return target


def load(path, package="emulated"):
    # Under a name of its own, so that it is not mistaken for the real module.
    spec = importlib.util.spec_from_file_location(f"{package}._gclfast_cuda", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def truncating_product(left, right):
    """Multiply as tensor cores do at worst: exactly over 8 columns, then rounding towards 0."""
    if left.element_size() != 2:
        return left @ right
    total = left.new_zeros((*left.shape[:-1], right.shape[-1]), dtype=torch.float64)
    for a, b in zip(left.double().split(8, -1), right.double().split(8, -2), strict=True):
        total.add_(a @ b).view(torch.int64).bitwise_and_(-1 << 29)
    return total.float()


def use_tensor_cores(monkeypatch, fewest_columns=1):
    monkeypatch.setattr(tensor_cores, "are_usable", lambda _: True)
    monkeypatch.setattr(tensor_cores, "FEWEST_COLUMNS", fewest_columns)
    monkeypatch.setattr(tensor_cores, "multiplied", truncating_product)


def route(monkeypatch, emulated):
    """Give CPU tensors the GPU's kernels and policies."""

    class EmulatedKernels(CudaKernels):
        module = emulated

        def call(self, name, *arguments, ranks=None, **named):
            return native.call(getattr(emulated, name), (0, 1, 0), ranks, arguments, named)

    monkeypatch.setitem(dispatch.KERNELS, "cpu", EmulatedKernels)
    # Only CUDA's products have `out_dtype`.
    multiplied = tensor_cores.multiplied
    monkeypatch.setattr(
        tensor_cores,
        "multiplied",
        lambda *z: multiplied(*(k.float() if k.element_size() == 2 else k for k in z)),
    )
