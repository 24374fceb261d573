"""Runs the page's benchmarks, and rewrites docs/performance.md and its plot from the figures.

Further arguments go to pytest, so `-k NAME` measures only a part again. figures.json keeps the
other parts, if they are from the same machine.
"""

import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from matplotlib.figure import Figure

from gclfast.ops import native

HERE = Path(__file__).parent
FIGURES, DOCS = HERE / "figures.json", HERE.parent / "docs"
TESTS_FAILED, NOTHING_SELECTED = 1, 5  # pytest's exit statuses.
# The other benchmarks belong to other pages.
BENCHMARKS = [
    "test_bounds.py",
    "test_epoch.py",
    "test_graph_best.py::test_scoring_nci1",
    "test_graph_best.py::test_growth",
    "test_graph_epoch.py::test_nci1_epoch",
    "test_graph_epoch.py::test_time_per_edge",
    "test_minibatch.py",
    "test_moments.py",
    "test_pairwise.py",
    "test_rows.py",
    "test_scale.py",
    "test_sparse.py",
    "test_threads.py",
    "test_time_to_accuracy.py",
]
# A processor with AVX-512 runs these again, with gclfast and torch both held to AVX2.
AVX2 = {"GCLFAST_ISA": "avx2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
AVX2_BENCHMARKS = [
    "test_moments.py",
    "test_pairwise.py::test_distance_correlation",
    "test_pairwise.py::test_other_kernels",
    "test_epoch.py::test_epoch",
    "test_bounds.py::test_node_epoch[physics]",
    "test_bounds.py::test_loss",
]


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


def as_markdown(table):
    """Beside a column "gclfast", each other time gets its ratio to it."""
    columns = list(dict.fromkeys(column for row in table.values() for column in row))
    rows = ([name, *(_cell(row, column) for column in columns)] for name, row in table.items())
    lines = ["", *columns], ["---"] * (1 + len(columns)), *rows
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


def _plot(tables):
    figure = Figure(figsize=(9, 4), layout="constrained")
    panels = [
        ("rows, time", "width 16, value and gradients", "seconds"),
        ("rows, memory", "width 16, beyond inputs and gradients", "MB"),
    ]
    colors = {}
    for axis, (name, title, unit) in zip(figure.subplots(1, 2), panels, strict=True):
        table = tables.get(name, {})
        for contender in dict.fromkeys(column for row in table.values() for column in row):
            points = [
                (int(rows.replace(",", "")), row[contender])
                for rows, row in table.items()
                if contender in row
            ]
            rows, values = zip(*points, strict=True)
            if unit == "MB":
                values = [max(float(text.replace(",", "")), 1) for text in values]
            color = colors.setdefault(contender, f"C{len(colors)}")
            axis.loglog(rows, values, "o-", color=color, label=contender)
        axis.set(title=title, xlabel="rows N", ylabel="MB, drawn from 1" if unit == "MB" else unit)
        axis.legend()
    figure.suptitle("Distance correlation of generated rows")
    figure.savefig(DOCS / "figures" / "performance.png", dpi=80)


def _measured(targets, arguments, variables):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "figures.json"
        command = [sys.executable, "-m", "pytest", f"--figures={path}", "--benchmark-quiet"]
        command += [*(HERE / target for target in targets), *arguments]
        # torch.compile gives wrong results from a cache that another instruction set has filled.
        environment = os.environ | variables | {"TORCHINDUCTOR_CACHE_DIR": folder}
        finished = subprocess.run(command, cwd=HERE.parent, env=environment, check=False)
        status = 0 if finished.returncode == NOTHING_SELECTED else finished.returncode
        return status, json.loads(path.read_text()) if path.exists() else {}


def main(arguments):
    if os.environ.get("TINY_BENCHMARKS"):
        sys.exit("error: the figures of a tiny run mean nothing. Unset TINY_BENCHMARKS.")
    stored = json.loads(FIGURES.read_text()) if FIGURES.exists() else {}
    tables = stored["tables"] if stored.get("machine") == _machine() else {}
    status, found = _measured(BENCHMARKS, arguments, {})
    if native.active_isa() == "avx512" and status in (0, TESTS_FAILED):
        second_status, narrower = _measured(AVX2_BENCHMARKS, arguments, AVX2)
        status = status or second_status
        found |= {f"AVX2, {name}": table for name, table in narrower.items()}
    for name, table in found.items():
        # Whole rows are replaced, so that a ratio is always from one run.
        tables.setdefault(name, {}).update(table)
    if not tables:
        return status
    FIGURES.write_text(json.dumps({"machine": _machine(), "tables": tables}, indent=1) + "\n")

    def filled(field):
        if field[1] == "machine":
            return _machine()
        return as_markdown(tables[field[1]]) if field[1] in tables else "Not measured here."

    page = re.sub(r"\{\{(.+?)\}\}", filled, (HERE / "page.md").read_text("utf-8"))
    (DOCS / "performance.md").write_text(page, "utf-8")
    _plot(tables)
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
