"""Fixtures for the tests that run commands."""

import json

import pytest

from gclfast.__main__ import main
from gclfast.scores.folds import labelled_folds


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def without_plots(monkeypatch):
    """Drawing takes most of a small run's time, and has its own tests."""
    monkeypatch.setattr("gclfast.pipeline.report.report_page", lambda *_: "<!DOCTYPE html>")


@pytest.fixture
def quick_scores(monkeypatch):
    """The search for C, the folds and fine-tuning have their own tests."""
    monkeypatch.setattr("gclfast.scores.whole_graphs.svm.PENALTIES", (10.0,))
    monkeypatch.setattr("gclfast.scores.whole_graphs.svm.INNER_FOLDS", 2)
    monkeypatch.setattr("gclfast.scores.whole_graphs.finetuning.STEPS", 1)
    for module, count in (("svm", 3), ("finetuning", 1)):
        monkeypatch.setattr(
            f"gclfast.scores.whole_graphs.{module}.labelled_folds",
            lambda *a, n=count: labelled_folds(*a)[:n],
        )


class Commands:
    def __init__(self, capsys):
        self._capsys, self.stderr = capsys, ""

    def _run(self, words, expected_status):
        status = main([*map(str, words), "--json"])
        stdout, self.stderr = self._capsys.readouterr()
        assert status == expected_status, self.stderr
        return stdout

    def __call__(self, *words):
        return json.loads(self._run(words, 0))

    def refusal(self, *words, status=2):
        assert self._run(words, status) == ""
        return self.stderr.splitlines()[-1]


@pytest.fixture
def command(capsys):
    return Commands(capsys)
