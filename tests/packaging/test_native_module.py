import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gclfast
from gclfast.ops import native
from support.processes import run_python

BINARY = Path(native.cpu_module().__file__)
SOURCES = Path(__file__).parents[2] / "csrc"


def needs(program):
    on_x86_linux = sys.platform == "linux" and platform.machine() == "x86_64"
    return pytest.mark.skipif(
        not (on_x86_linux and shutil.which(program)), reason=f"needs {program} on x86-64 Linux"
    )


def test_the_losses_import_nothing_heavy():
    loaded = run_python("""
        import sys, torch, gclfast
        x = torch.randn(9, 3, requires_grad=True)
        gclfast.TwoViewLoss("dc")(x, x).backward()
        print(*sys.modules)
    """).split()
    assert not {"torch_geometric", "pandas", "matplotlib", "scipy", "torch._dynamo"} & set(loaded)


@needs("objdump")
def test_the_module_does_not_link_torch():
    headers = subprocess.check_output(["objdump", "-p", BINARY], text=True)
    libraries = re.findall(r"NEEDED\s+(\S+)", headers)
    assert libraries
    assert not [name for name in libraries if "torch" in name or "c10" in name]


@needs("objdump")
def test_wide_instructions_stay_inside_their_namespaces():
    """Otherwise the linker has merged code of two instruction sets, and older processors crash."""
    listing = subprocess.check_output(["objdump", "-d", "--no-show-raw-insn", BINARY], text=True)
    functions = re.findall(r"^\w+ <(.+)>:\n((?:.+\n)+)", listing, re.MULTILINE)
    avx512 = [name for name, code in functions if re.search(r"%zmm|%k[0-7]", code)]
    avx = [name for name, code in functions if re.search(r"\tv\w+ +.*%[xy]mm", code)]
    assert avx512
    assert [name for name in avx512 if "6avx512" not in name] == []
    assert [name for name in avx if "6avx512" not in name and "4avx2" not in name] == []


@needs("valgrind")
def test_a_processor_without_avx512_gets_avx2():
    """Valgrind's processor has no AVX-512. NumPy stands in for torch, which is slow to import."""
    code = f"""
import sys; sys.path.append({str(BINARY.parent)!r})
import numpy as np, _gclfast_cpu as cpu
isas = cpu.supported_isas()
x, out = np.ones((13, 13), "f4"), np.empty((13, 13), "f4")
context = max(isas.values()), 2, 0, 0, 1, np.ndarray.__dlpack__
cpu.product(context, x, None, None, x, out, None)
print(*isas, out.min(), out.max())"""
    printed = subprocess.check_output(
        ["valgrind", "-q", "--tool=none", sys.executable, "-c", code], text=True
    )
    assert printed.split() == [*native.supported_isas()[:2], "13.0", "13.0"]


def test_a_stale_binary_is_an_error_that_says_to_reinstall(tmp_path):
    shutil.copytree(Path(gclfast.__file__).parent, tmp_path / "gclfast")
    shutil.copytree(SOURCES, tmp_path / "csrc")
    with open(tmp_path / "csrc/common/views.h", "a") as header:
        header.write("// changed\n")
    code = """
        import gclfast
        print(gclfast.rv_coefficient([1, 2], [1, 2], backend="torch"))
        try:
            gclfast.rv_coefficient([1, 2], [1, 2])
        except RuntimeError as error:
            print(error)
    """
    printed = run_python(code, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(BINARY.parent)})
    assert re.fullmatch(r"1\.0\n.*stale.*pip install \..*\n", printed)
