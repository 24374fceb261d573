"""Runs benchmarks, and fills the tables of docs/benchmarks.md from their figures.

The arguments go to pytest, so that files and `-k NAME` choose a part. figures.json keeps the other
parts, each table under its machine. A table follows a line such as `<!-- accuracy -->`.
"""

import json
import os
import platform
import re
import string
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

from gclfast.ops import native

HERE = Path(__file__).parent
FIGURES, PAGE = HERE / "figures.json", HERE.parent / "docs" / "benchmarks.md"
# With --avx2, gclfast and torch are both held to that, and the tables get a prefix.
AVX2 = {"GCLFAST_ISA": "avx2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
AVX2_PREFIX = "AVX2, "


def duration(seconds):
    value, unit = (seconds, "s") if seconds >= 0.9995 else (1e3 * seconds, "ms")
    return f"{value:,.{2 if value < 9.995 else 1 if value < 99.95 else 0}f} {unit}"


def _cell(row, column):
    value = row.get(column, "")
    if isinstance(value, str):
        return value
    if column == "gclfast" or not isinstance(row.get("gclfast"), float):
        return duration(value)
    ratio = value / row["gclfast"]
    text = f"{duration(value)} ({ratio:.{2 if ratio < 1 else 1 if ratio < 20 else 0}f}x)"
    return f"**{text}**" if ratio < 1 else text


def as_markdown(table, corner=""):
    """Beside a column "gclfast", each other time gets its ratio to it."""
    columns = list(dict.fromkeys(column for row in table.values() for column in row))
    rows = ([name, *(_cell(row, column) for column in columns)] for name, row in table.items())
    lines = [corner, *columns], ["---"] * (1 + len(columns)), *rows
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _machine():
    listing = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    found = [re.search(rf"{key}\s*: (.*)", listing) for key in ("model name", "cpu family")]
    name = "{} (family {})".format(*(m[1] for m in found)) if all(found) else platform.processor()
    gpu = f", {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    return (
        f"{name}{gpu}, with the {native.active_isa()} kernels, {torch.get_num_threads()} threads "
        f"and torch {torch.__version__}"
    )


def _measured(arguments, variables):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "figures.json"
        command = [sys.executable, "-m", "pytest", f"--figures={path}", "--benchmark-quiet"]
        command += (
            arguments if any(z.startswith(HERE.name) for z in arguments) else [HERE, *arguments]
        )
        # torch.compile gives wrong results from a cache that another instruction set has filled.
        environment = os.environ | variables | {"TORCHINDUCTOR_CACHE_DIR": folder}
        finished = subprocess.run(command, cwd=HERE.parent, env=environment, check=False)
        return finished.returncode, json.loads(path.read_text()) if path.exists() else {}


def fill(found):
    """Add these tables to those that are stored, and rewrite the page's."""
    stored = json.loads(FIGURES.read_text()) if FIGURES.exists() else {}
    own = stored.setdefault(_machine(), {})
    for name, table in found.items():
        rows = own.get(name, {})
        for tables in stored.values():
            tables.pop(name, None)
        # Whole rows are replaced, so that a ratio is always from one run.
        own[name] = rows | table
    stored = {machine: tables for machine, tables in stored.items() if tables}
    FIGURES.write_text(json.dumps(stored, indent=1) + "\n")
    letters = dict(zip(stored, string.ascii_uppercase, strict=False))
    texts = {
        name: as_markdown(table, f"on {letters[machine]}")
        for machine, tables in stored.items()
        for name, table in tables.items()
    }

    def filled(marked):
        return f"<!-- {marked[1]} -->\n" + texts.get(marked[1], "| Not measured |\n| --- |") + "\n"

    page = re.sub(r"<!-- (.+) -->\n(?:\|.*\n)*", filled, PAGE.read_text("utf-8"))
    machines = "".join(f"- **{letter}:** {machine}.\n" for machine, letter in letters.items())
    PAGE.write_text(re.sub(r"(?:- \*\*[A-Z]:\*\* .*\n)+", machines, page), "utf-8")


def main(arguments):
    if os.environ.get("TINY_BENCHMARKS"):
        sys.exit("error: the figures of a tiny run mean nothing. Unset TINY_BENCHMARKS.")
    narrow = "--avx2" in arguments
    status, found = _measured([z for z in arguments if z != "--avx2"], AVX2 if narrow else {})
    if found:
        fill({AVX2_PREFIX * narrow + name: table for name, table in found.items()})
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
