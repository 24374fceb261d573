import doctest
import runpy
from pathlib import Path

import pytest
import torch

import gclfast

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("name", gclfast.__all__)
def test_each_public_name_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner()
    for example in doctest.DocTestFinder().find(
        getattr(gclfast, name), globs={"gclfast": gclfast, "torch": torch}
    ):
        runner.run(example)
    assert (runner.failures, runner.tries > 0) == (0, True)


def test_the_penalty_example_removes_the_dependence():
    fit = runpy.run_path(str(ROOT / "examples" / "invariant_features.py"))["fit"]
    plain, penalised = fit(penalty=0.0), fit(penalty=5.0)
    assert penalised.dependence < plain.dependence / 3
    assert penalised.shifted_accuracy > plain.shifted_accuracy + 0.1
