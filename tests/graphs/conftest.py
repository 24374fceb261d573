import pytest
from files.fixtures import command, in_scratch_folder

__all__ = ["command", "in_scratch_folder"]


@pytest.fixture
def quick_scores(monkeypatch):
    """The full search for C and the full fine-tuning have their own tests."""
    monkeypatch.setattr("gclfast.evaluation.svm.PENALTIES", (10.0,))
    monkeypatch.setattr("gclfast.evaluation.svm.INNER_FOLDS", 2)
    monkeypatch.setattr("gclfast.graphs.finetune.STEPS", 1)


@pytest.fixture
def without_plots(monkeypatch):
    monkeypatch.setattr("gclfast.report.graph_page.report_page", lambda *_: "<!DOCTYPE html>")
