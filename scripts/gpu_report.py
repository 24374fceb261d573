"""Tests, sanitizes, benchmarks and profiles gclfast on a GPU, in stages with a time limit.

gpu_report.sh prepare           build, and fetch the data, on a machine with a network
gpu_report.sh STAGE FOLDER      run one stage without a network, and write FOLDER/STAGE.md
gpu_report.sh [RESULTS_FILE]    install and run every stage, on a machine that has both
"""

import argparse
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import NamedTuple, NoReturn

ROOT = Path(__file__).resolve().parents[1]
TESTS, BENCHMARKS = ROOT / "tests", ROOT / "benchmarks"
PYTHON = sys.executable
FAILED, MISUSED, TOOL_MISSING = 1, 2, 3  # Exit statuses.
LIMIT_SECONDS = 450
GRACE_SECONDS = 15  # For an interrupted step to print what it has, before it is killed.
DATA_FOLDERS = {
    "physics": "Coauthor/Physics",
    "computers": "Amazon/Computers",
    "photo": "Amazon/Photo",
    "cora": "Planetoid/Cora",
    "nci1": "TU/NCI1",
}
SANITIZED_TESTS = (
    "(awkward and f32) or near-duplicates or one_narrow_input or needing_a_peak "
    "or (folded_projection and f32) or sparse_layers or order_of_an_adjacencys_rows"
)
_OUR_KERNELS = ("--kernel-name", "kns=gclfast")
SANITIZER_OPTIONS = {
    # gclfast checks its own CUDA calls, and libraries probe the driver with calls that may fail.
    "memcheck": (*_OUR_KERNELS, "--padding", "32", "--report-api-errors", "no"),
    # A filter would hide torch's writes from the tool, and our reads of them would be reported.
    "initcheck": (),
    "racecheck": _OUR_KERNELS,
    "synccheck": _OUR_KERNELS,
}
BENCHMARK_STAGES = {
    "bench-distances": ("test_distance_correlation", "test_degenerate_input"),
    "bench-losses": ("test_mc_dcd", "test_other_kernels"),
    "bench-infonce": ("test_info_nce",),
    "bench-minibatches": ("test_minibatch.py",),
    "bench-training": ("test_epoch.py", "test_graph_epoch.py", "test_sparse.py"),
}
STAGES = (
    *("tests", "tests-slow"),
    *SANITIZER_OPTIONS,
    *(*BENCHMARK_STAGES, "bench-other", "bench-threads"),
    *("profiles", "ncu"),
)
_DESCRIBE_MACHINE = (
    "import sys; from gclfast import info; "
    "sys.exit(info.main([]) or ('gpu' in sys.argv and info.describe()['cuda_problem']) or 0)"
)
_LOAD_DATA = (
    "import sys, gclfast; "
    "[(gclfast.load_collection if n == 'nci1' else gclfast.load_dataset)(n) for n in sys.argv[1:]]"
)


class Step(NamedTuple):
    title: str
    command: Sequence[object]
    # Python imports from the working folder first, and the root may hold an in-place build.
    folder: Path = TESTS
    proof: str = ""  # A pattern in the output of a step that really did its work.
    essential: bool = False  # If it fails, the later steps are not run.


def pytest_step(title: str, target: str, selection: str, only: str | None, *flags: str) -> Step:
    selection = f"({selection}) and ({only})" if only else selection
    options = ["-v", "-ra", "--tb=short", "-p", "no:cacheprovider", "-k", selection, *flags]
    return Step(title, [PYTHON, "-m", "pytest", target, *options], proof=r"\d+ passed")


def sanitizer_step(tool: str, only: str | None) -> Step:
    tests = pytest_step(f"compute-sanitizer's {tool}", "gpu/test_gpu.py", SANITIZED_TESTS, only)
    options = ["--error-exitcode", "1", "--launch-timeout", "0", "--show-backtrace", "device"]
    options += SANITIZER_OPTIONS[tool]
    # Without torch's cache, each tensor is an allocation whose bounds the tool knows.
    uncached = ["env", "PYTORCH_NO_CUDA_MEMORY_CACHING=1"]
    sanitizer = ["compute-sanitizer", "--tool", tool, *options]
    return tests._replace(command=[*uncached, *sanitizer, *tests.command])


def benchmark_step(stage: str, out: Path, only: str | None) -> Step:
    if stage == "bench-threads":
        selection = "test_threads.py"
    elif stage == "bench-other":
        # It takes whatever the others leave, so that a new benchmark is never left out.
        taken = [name for names in BENCHMARK_STAGES.values() for name in names]
        # The counts come from the emulator, and need no GPU.
        selection = f"cuda and not ({' or '.join([*taken, 'test_cuda_counts.py'])})"
    else:
        selection = f"cuda and ({' or '.join(BENCHMARK_STAGES[stage])})"
    flags = "--benchmark-quiet", f"--figures={out / stage}.json"
    return pytest_step("Benchmarks", ".", selection, only, *flags)._replace(folder=BENCHMARKS)


def profile_steps(out: Path) -> list[Step]:
    nsys = ["nsys", "profile", "--trace=cuda,nvtx", "--sample=none", "--cpuctxsw=none"]
    nsys += ["--stats=true", "--force-overwrite=true", f"--output={out / 'profiles'}"]
    return [
        Step("torch.profiler", [PYTHON, "traces.py", "--profile"], BENCHMARKS),
        Step("Nsight Systems", [*nsys, PYTHON, "traces.py"], BENCHMARKS, proof="gclfast::"),
    ]


def ncu_steps() -> list[Step]:
    # It measures the first launch of each of our kernels, and leaves the GPU's clocks alone.
    ncu = ["ncu", "--clock-control", "none", "--kernel-name-base", "mangled"]
    ncu += ["--kernel-id", "::regex:gclfast:1", "--print-kernel-base", "demangled"]
    sections = "SpeedOfLight", "LaunchStats", "Occupancy", "InstructionStats", "WarpStateStats"
    ncu += [word for name in (*sections, "MemoryWorkloadAnalysis") for word in ("--section", name)]
    once = [PYTHON, "traces.py", "--rounds", "1", "--only"]
    return [
        Step(f"Nsight Compute, {name}", [*ncu, *once, name], BENCHMARKS, proof="Duration")
        for name in ("dcor-narrow", "dcor-wide", "infonce", "mc-dcd", "dcor-minibatch", "physics")
    ]


def steps_of(stage: str, out: Path, only: str | None) -> list[Step]:
    device = "cpu" if stage == "bench-threads" else "gpu"
    machine = Step("Machine", [PYTHON, "-c", _DESCRIBE_MACHINE, device], essential=True)
    if stage == "tests":
        train = [PYTHON, "-m", "gclfast.train", "--dataset", "physics", "--device", "cuda"]
        physics = Step("Physics", [*train, "--backend", "native"])
        return [machine, pytest_step("Tests", "gpu", "not (ranks or compile)", only), physics]
    if stage == "tests-slow":
        return [machine, pytest_step("Tests", "gpu", "ranks or compile", only)]
    if stage in SANITIZER_OPTIONS:
        return [machine, sanitizer_step(stage, only)]
    if stage.startswith("bench-"):
        return [machine, benchmark_step(stage, out, only)]
    return [machine, *(ncu_steps() if stage == "ncu" else profile_steps(out))]


class Report:
    """Runs steps within one time limit. Their output goes straight to a Markdown file."""

    def __init__(self, path: Path, title: str, variables: dict[str, str], limit: float) -> None:
        toolkit = Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda") / "bin"
        search = os.pathsep.join([os.environ.get("PATH", os.defpath), str(toolkit)])
        self._environment = os.environ | variables | {"PATH": search, "PYTHONUNBUFFERED": "1"}
        self._path, self._deadline = path, time.monotonic() + limit
        self._halt: str | None = None  # Why no further step may start.
        self.interrupted = False
        # A handler also gives the steps their SIGINT back, where a shell has had it ignored.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._interrupt)
        when = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime())
        path.write_text(f"# gclfast: {title}, {when}\n", "utf-8")

    def _interrupt(self, *_: object) -> None:
        self.interrupted = True

    def _write(self, text: str) -> None:
        with open(self._path, "a", encoding="utf-8") as file:
            file.write(text)

    def _reason_to_stop(self) -> str | None:
        if self.interrupted:
            return "it was interrupted"
        return "the time limit was reached" if time.monotonic() >= self._deadline else None

    def _watch(self, process: subprocess.Popen[bytes]) -> str | None:
        """Wait for a step, end what is left of its process group, and say why it was stopped."""
        reason = None
        while process.poll() is None and not (reason := self._reason_to_stop()):
            time.sleep(0.05)
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            if reason:
                os.killpg(process.pid, signal.SIGINT)
                process.wait(GRACE_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        return reason

    def _execute(self, step: Step) -> tuple[int, str]:
        """Return a status, and the step's entry in the summary."""
        command = [str(word) for word in step.command]
        program = command[2] if command[0] == "env" else command[0]
        if reason := self._halt or self._reason_to_stop():
            return FAILED, f"NOT RUN, because {reason}"
        if not shutil.which(program, path=self._environment["PATH"]):
            return (
                FAILED if step.essential else TOOL_MISSING,
                f"NOT RUN, because {program} is absent",
            )
        self._write(f"\n## {step.title}\n\n```\n$ {shlex.join(command)}\n")
        start, started = self._path.stat().st_size, time.monotonic()
        with open(self._path, "ab") as file:
            process = subprocess.Popen(
                command,
                cwd=step.folder,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                preexec_fn=os.setpgrp,
            )
        reason = self._watch(process)
        output = self._path.read_bytes()[start:].decode(errors="replace")
        self._write("\n```\n")
        if reason:
            verdict = f"STOPPED, because {reason}"
        elif process.returncode:
            verdict = f"FAILED with exit status {process.returncode}"
        else:
            verdict = "passed" if re.search(step.proof, output) else "FAILED, as it did no work"
        if verdict != "passed":
            print(*output.splitlines()[-20:], sep="\n")
        # These are pytest's skips and counts, and compute-sanitizer's total.
        notes = re.findall(
            r"^(SKIPPED .*)|^=+ (.* in [\d.]+s.*?) =+$|(\w+ SUMMARY.*)", output, re.M
        )
        entry = f"{verdict} ({time.monotonic() - started:.0f} s)"
        entry += "".join(f"\n  - {''.join(note)}" for note in notes)
        return 0 if verdict == "passed" else FAILED, entry

    def run(self, steps: Sequence[Step]) -> int:
        statuses, summary = [], ""
        for step in steps:
            status, entry = self._execute(step)
            if status and step.essential:
                self._halt = self._halt or f'"{step.title}" did not pass'
            if status or not step.essential:
                statuses.append(status)
            summary += f"- {step.title}: {entry}\n"
            print(f"{step.title}: {entry}", flush=True)
        self._write(f"\n## Summary\n\n{summary}")
        print(f"Wrote {self._path}", flush=True)
        if FAILED in statuses:
            return FAILED
        return TOOL_MISSING if set(statuses) == {TOOL_MISSING} else 0


def refuse(message: str) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(MISUSED)


def made_folder(path: Path) -> Path:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        refuse(f"cannot make the folder {path}: {error.strerror}.")
    return path.resolve()


def import_path(*folders: object) -> str:
    return os.pathsep.join(filter(None, [*map(str, folders), os.environ.get("PYTHONPATH")]))


def data_step() -> Step:
    return Step("Data", [PYTHON, "-c", _LOAD_DATA, *DATA_FOLDERS], essential=True)


def prepare(bundle: Path, build_python: str) -> int:
    bundle = made_folder(bundle)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "gclfast"
    known = Path(os.environ.get("GCLFAST_DATA") or cache).expanduser()
    for name in DATA_FOLDERS.values():
        if not (bundle / "data" / name).exists():
            for file in filter(Path.is_file, (known / name).rglob("*")):
                copy = bundle / "data" / file.relative_to(known)
                shutil.copyfile(file, made_folder(copy.parent) / copy.name)
    # A path must outlive the change of folder, but resolving its links would leave a venv.
    python = os.path.abspath(build_python) if os.sep in build_python else build_python
    pip = [python, "-m", "pip", "install", "--no-deps", "--no-compile", "--upgrade"]
    build = Step("Build", [*pip, "--target", bundle / "site", ROOT], essential=True)
    variables = {
        "GCLFAST_CUDA": "require",
        "GCLFAST_DATA": str(bundle / "data"),
        "PYTHONPATH": import_path(ROOT),
    }
    report = Report(bundle / "prepare.md", "the bundle", variables, float("inf"))
    return report.run([data_step(), build])


def run_stage(stage: str, out: Path, bundle: Path, limit: float, only: str | None) -> int:
    site, data = bundle.resolve() / "site", bundle.resolve() / "data"
    modules = sorted(site.glob("_gclfast_*"))
    if not modules:
        refuse(f"{site} holds no build. Run `gpu_report.sh prepare`, or name a --bundle.")
    if not any((site / f"_gclfast_cpu{suffix}").exists() for suffix in EXTENSION_SUFFIXES):
        refuse(
            f"the bundle has {modules[0].name}, and this Python needs *{EXTENSION_SUFFIXES[0]}. "
            "Prepare it again with --build-python, on the same kind of processor."
        )
    for name in DATA_FOLDERS.values():
        if not any((data / name).parent.glob(f"{Path(name).name}*")):
            refuse(f"{data / name} is missing. Run `gpu_report.sh prepare`.")
    out = made_folder(out)
    (out / f"{stage}.json").unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as links:
        # The bundle's native modules go with the checkout's Python, so an edit needs no rebuild.
        for module in modules:
            Path(links, module.name).symlink_to(module)
        variables = {"GCLFAST_DATA": str(data), "PYTHONPATH": import_path(links, ROOT, site)}
        return Report(out / f"{stage}.md", stage, variables, limit).run(steps_of(stage, out, only))


def run_everything(results: Path) -> int:
    """Install into this environment, and join the reports of all stages in one file."""
    code = "import torch; print('%d.%d' % torch.cuda.get_device_capability())"
    found = subprocess.run([PYTHON, "-c", code], capture_output=True, text=True, check=False)
    if found.returncode:
        refuse("torch is missing or sees no GPU. Install a CUDA build of torch first.")
    architectures = os.environ.get("TORCH_CUDA_ARCH_LIST") or found.stdout.strip()
    variables = {"GCLFAST_CUDA": "require", "TORCH_CUDA_ARCH_LIST": architectures}
    if "GCLFAST_DATA" in os.environ:
        variables["GCLFAST_DATA"] = str(Path(os.environ["GCLFAST_DATA"]).expanduser().resolve())
    out = made_folder(results.with_name(results.stem + "-stages"))
    pip = [PYTHON, "-m", "pip", "install", "--quiet", f"{ROOT}[test]"]
    setup = [Step("Build", pip, essential=True), data_step()]
    if Report(results, "the build", variables, float("inf")).run(setup):
        return FAILED
    statuses = []
    for stage in STAGES:
        report = Report(out / f"{stage}.md", stage, variables, LIMIT_SECONDS)
        statuses.append(report.run(steps_of(stage, out, None)))
        with open(results, "ab") as file:
            file.write(b"\n" + (out / f"{stage}.md").read_bytes())
        if report.interrupted:
            return FAILED
    print(f"Wrote {results}")
    return FAILED if FAILED in statuses else 0


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "gpu_report.sh", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("stage", nargs="?", default="gpu-results.md", metavar="STAGE", help=", ".join(STAGES))
    add("out", nargs="?", type=Path, metavar="FOLDER", help="where the stage writes")
    add("--bundle", type=Path, help="the build and the data (default: gpu-bundle in the checkout)")
    add("--build-python", default=PYTHON, help="for prepare: a Python of the GPU host's version")
    add("--limit", type=float, help=f"the stage's seconds (default: {LIMIT_SECONDS})")
    add("-k", dest="only", help="narrow the stage's tests or benchmarks, as pytest's -k does")
    arguments = parser.parse_intermixed_args(argv)
    stage, out, bundle = arguments.stage, arguments.out, arguments.bundle or ROOT / "gpu-bundle"
    if stage in STAGES and out:
        limit = LIMIT_SECONDS if arguments.limit is None else arguments.limit
        return run_stage(stage, out, bundle, limit, arguments.only)
    if stage in STAGES:
        parser.error(f"{stage} needs a FOLDER to write to")
    if stage == "prepare":
        return prepare(out or bundle, arguments.build_python)
    # A bare word is more likely a mistyped stage than a file for the results of all of them.
    options = out or arguments.bundle or arguments.only or arguments.limit is not None
    if options or stage == Path(stage).stem:
        parser.error(f"{stage} is not a stage; choose from {', '.join(STAGES)}")
    return run_everything(Path(stage))


if __name__ == "__main__":
    sys.exit(main())
