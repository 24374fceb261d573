"""Python calls kernels and reads constants by name, so these tests compare the names with csrc/.

They read the sources, and so also cover the CUDA module where it is not built.
"""

import ast
import re
from pathlib import Path

from gclfast.ops.native import constants

ROOT = Path(__file__).parents[2]
BINDINGS = "".join(path.read_text() for path in (ROOT / "csrc/bindings").glob("*.cpp"))
KERNELS = {
    name: re.findall(r'"(\w+)"', keywords)
    for name, keywords in re.findall(r"GCLFAST_BIND\((\w+),(.*?)\);", BINDINGS, re.DOTALL)
}
SOURCES = [path.read_text("utf-8") for path in (ROOT / "gclfast").rglob("*.py")]


def kernel_calls():
    """Yield the kernel's name and the keywords of each call through `Kernels.run` or `call`."""
    for source in SOURCES:
        for node in ast.walk(ast.parse(source)) if "gclfast.ops" in source else ():
            match node:
                case ast.Call(ast.Attribute(ast.Attribute(attr="run"), name), _, keywords):
                    yield name, {keyword.arg for keyword in keywords} - {"ranks", None}
                case ast.Call(ast.Attribute(attr="call"), [ast.Constant(name), *_]):
                    yield name, set()


def test_every_called_kernel_is_bound_and_every_bound_kernel_is_called():
    only_in_benchmarks = {"peak_loop"}
    assert {name for name, _ in kernel_calls()} == KERNELS.keys() - only_in_benchmarks


def test_every_keyword_of_a_call_is_a_parameter_of_its_kernel():
    assert [(name, used) for name, used in kernel_calls() if used - {*KERNELS[name]}] == []


def test_the_keywords_are_the_names_of_the_parameters_in_order():
    for name, keywords in KERNELS.items():
        (parameters,) = re.findall(rf" {name}\(handle context,([^)]*)\)", BINDINGS)
        assert re.findall(r"(\w+)(?:,|$)", re.sub("<[^>]*>", "", parameters)) == keywords, name


def test_python_reads_exactly_the_exported_constants():
    read = {name for source in SOURCES for name in re.findall(r"constants\.(k\w+)", source)}
    assert read == vars(constants).keys()
