import doctest
import re
import runpy
from operator import attrgetter
from pathlib import Path

import pytest
import torch

import gclfast
from gclfast.commands import embed, study, train_flags

ROOT = Path(__file__).parents[1]


# The example of `GclfastError` serves its kinds, and the containers are shown where they are made.
WITHOUT_EXAMPLES = [
    "BackendError",
    "Collection",
    "DivergedError",
    "Graph",
    "InputError",
    "RankError",
    "nn",
]
METHODS = [
    "TwoViewLoss.forward",
    *(f"NodeEmbedder.{name}" for name in ("fit", "transform", "fit_transform", "save", "load")),
    *(f"GraphEmbedder.{name}" for name in ("fit", "transform", "factor_probabilities", "load")),
    *(f"GraphEmbedder.{name}" for name in ("fit_transform", "get_params", "set_params")),
    "Graph.to_pyg",
    "NodeEmbedder.to_pyg",
    "nn.GCNConv",
    "NodeEmbedder.embed",
    "GraphEmbedder.embed",
]


@pytest.mark.parametrize("name", [*sorted(set(gclfast.__all__) - set(WITHOUT_EXAMPLES)), *METHODS])
def test_each_public_name_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner()
    for example in doctest.DocTestFinder(recurse=False).find(
        attrgetter(name)(gclfast), globs={"gclfast": gclfast, "torch": torch}
    ):
        runner.run(example)
    assert (runner.failures, runner.tries > 0) == (0, True)


def test_the_penalty_example_removes_the_dependence():
    fit = runpy.run_path(str(ROOT / "examples" / "invariant_features.py"))["fit"]
    plain, penalised = fit(penalty=0.0), fit(penalty=5.0)
    assert penalised.dependence < plain.dependence / 3
    assert penalised.shifted_accuracy > plain.shifted_accuracy + 0.1


def test_screening_finds_the_columns_that_pearson_misses():
    found, pearson = runpy.run_path(str(ROOT / "examples" / "feature_screening.py"))["screen"]()
    assert found == [7, 42, 99] and not {7, 42} & {*pearson}


def test_each_layer_is_most_like_its_own_copy():
    matrix = runpy.run_path(str(ROOT / "examples" / "compare_networks.py"))["compare"]()
    assert matrix.argmax(1).tolist() == [0, 1, 2, 3]


def test_the_page_on_own_parts_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "own-parts.md").read_text("utf-8")
    names, blocks = {}, re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    for block in blocks:
        exec(block, names)
    assert len(blocks) == 5 and names["scores"]["classes"]["accuracy"]["mean"] > 0


def _anchors(page):
    text = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_each_link_in_the_manual_leads_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text("utf-8")):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in _anchors(target)), (page.name, link)


def test_the_reference_has_each_public_name():
    assert {name.lower() for name in gclfast.__all__} <= _anchors(ROOT / "docs" / "api.md")


def test_the_readmes_training_loop_runs():
    [loop] = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    encoder, x = torch.nn.Linear(3, 4), torch.linspace(-1, 1, 24).reshape(8, 3)
    names = {"gclfast": gclfast, "cross_entropy": torch.nn.functional.cross_entropy}
    names |= {"encoder": encoder, "head": torch.nn.Linear(4, 2)}
    names["optimizer"] = torch.optim.SGD(encoder.parameters())
    exec(loop, names | {"batches": [(x, torch.arange(8) % 2, x[:, 0])]})
    assert encoder.weight.grad.any()


def _flags(parser):
    for group in parser._action_groups:
        for action in group._group_actions:
            if action.option_strings and action.dest != "help":
                yield group.title, action


@pytest.mark.parametrize(
    "parser",
    [
        command.parser(whole_graphs)
        for command in (train_flags, embed, study)
        for whole_graphs in (False, True)
    ],
)
def test_help_groups_each_flag_and_shows_its_default(parser):
    for title, action in _flags(parser):
        assert title != "options" and action.help, action.dest
        if action.default not in (None, False, []):
            assert f"(default: {action.default})" in action.help
