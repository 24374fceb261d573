"""Prints each CUDA kernel's registers, shared memory and spills on sm_90, as a Markdown table."""

import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))

from buildtools.cuda import Toolkit, find_toolkit, kernel_command  # noqa: E402

_ENTRY = re.compile(
    r"entry function '(.+?)' for.*?(\d+) bytes spill stores.*?Used (\d+) registers([^\n]*)",
    re.DOTALL,
)


def _report(toolkit: Toolkit, source: Path) -> str:
    with tempfile.TemporaryDirectory() as folder:
        command = [*kernel_command(toolkit), "-Xptxas=-v", f"-I{ROOT / 'csrc'}", "-cubin"]
        command += [str(source), "-o", f"{folder}/kernels.cubin"]
        report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return subprocess.check_output(["c++filt"], input=report, text=True)


def _short_name(signature: str) -> str:
    """The step or sweep, with all its kernels and widths under one name."""
    name = signature.removeprefix("void ").replace("gclfast::", "").partition("(")[0]
    nested = re.search(r">::(\w+)", name) or re.match(r"(?:each|once|narrow)_kernel<(\w+)", name)
    return nested[1] if nested else name.partition("<")[0]


def _span(values: list[int]) -> str:
    return " to ".join(map(str, sorted({min(values), max(values)}))) if values else "-"


def main() -> None:
    toolkit = find_toolkit()
    if isinstance(toolkit, str):
        raise SystemExit(toolkit)
    print("| File | Kernel | Registers, float32 | float64 | Shared bytes | Spilled bytes |")
    print("|---|---|---|---|---|---|")
    for source in sorted((ROOT / "csrc" / "cuda").glob("*.cu")):
        kernels: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        report = _report(toolkit._replace(architectures={"90": False}), source)
        for signature, spilled, registers, rest in _ENTRY.findall(report):
            found, shared = kernels[_short_name(signature)], re.search(r"(\d+) bytes smem", rest)
            found["double" if "double" in signature else "float"].append(int(registers))
            found["shared"].append(int(shared[1]) if shared else 0)
            found["spilled"].append(int(spilled))
        for name, found in sorted(kernels.items()):
            spans = (_span(found[key]) for key in ("float", "double", "shared", "spilled"))
            print(f"| {source.name} | {name} | {' | '.join(spans)} |")


if __name__ == "__main__":
    main()
