"""A list of compile and link commands, which ninja runs in parallel."""

import os
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

import ninja
from ninja import ninja_syntax


def _escaped(command: Sequence[object]) -> str:
    return ninja_syntax.escape(shlex.join(map(str, command)))


class BuildPlan:
    def __init__(self, sources: Path, folder: Path) -> None:
        self.sources = sources
        self.folder = folder
        self._steps: list[tuple[str, Path, Sequence[Path], Sequence[object]]] = []
        folder.mkdir(parents=True, exist_ok=True)

    def compile(self, command: Sequence[object], source: Path, variant: str) -> Path:
        """Add one object file. `variant` tells apart several builds of the same source."""
        target = self.folder / variant / f"{source.stem}.o"
        arguments = [f"-I{self.sources}", "-MD", "-MF", f"{target}.d", "-c", source, "-o", target]
        self._steps.append(("compile", target, [source], [*command, *arguments]))
        return target

    def link(self, command: Sequence[object], objects: Sequence[Path], target: Path) -> None:
        self._steps.append(("link", target, objects, [*command, *objects, "-o", target]))

    def run(self) -> None:
        with open(self.folder / "build.ninja", "w", encoding="utf-8") as file:
            writer = ninja_syntax.Writer(file, width=1 << 20)
            writer.rule("compile", "$line", description="$in", depfile="$out.d", deps="gcc")
            writer.rule("link", "$line", description="$out")
            for rule, target, inputs, command in self._steps:
                writer.build(
                    str(target), rule, [*map(str, inputs)], variables={"line": _escaped(command)}
                )
        program = Path(ninja.BIN_DIR) / "ninja"
        jobs = ["-j", os.environ["MAX_JOBS"]] if os.environ.get("MAX_JOBS") else []
        command = [str(program) if program.exists() else "ninja", "-C", str(self.folder), *jobs]
        if subprocess.run(command, check=False).returncode:
            raise SystemExit("gclfast: the native build failed; the compiler's output is above.")
