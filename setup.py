"""Builds the native modules. They do not link libtorch, so building needs no torch."""

import runpy
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).parent.resolve()
sys.path.insert(0, str(ROOT))

from buildtools.host import add_bindings, add_cpu_module  # noqa: E402
from buildtools.plan import BuildPlan  # noqa: E402


class BuildWithNinja(build_ext):
    def build_extensions(self) -> None:
        # Importing the package would import torch.
        source_digest = runpy.run_path(str(ROOT / "gclfast" / "digest.py"))["source_digest"]
        plan = BuildPlan(ROOT / "csrc", Path(self.build_temp).resolve())
        bindings = add_bindings(plan, source_digest(ROOT / "csrc"))
        add_cpu_module(plan, bindings, Path(self.get_ext_fullpath("_gclfast_cpu")).resolve())
        plan.run()


setup(ext_modules=[Extension("_gclfast_cpu", [])], cmdclass={"build_ext": BuildWithNinja})
