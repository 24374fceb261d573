import contextlib
import doctest
import re
import runpy
import shlex
import shutil
import textwrap
from operator import attrgetter
from pathlib import Path

import pytest
import torch

import gclfast
from gclfast.__main__ import main
from gclfast.commands import embed, study, train_flags

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
# The tutorial has a test of its own, and the other two pages are generated.
NOT_RUN_HERE = ("tutorial.md", "api.md", "settings.md")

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
    *(f"NodeEmbedder.{name}" for name in ("get_params", "set_params")),
    "GraphEmbedder.save",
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


def _blocks(page, language):
    fenced = rf"^( *)```{language}\n(.*?)^\1```"
    found = re.findall(fenced, page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return [textwrap.dedent(code) for _, code in found]


@pytest.fixture
def beside_example_data(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples" / "data", tmp_path / "examples" / "data")
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("beside_example_data")
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.name not in NOT_RUN_HERE and _blocks(page, "python")],
    ids=attrgetter("name"),
)
def test_the_python_of_a_page_runs(page):
    names = {}
    torch.manual_seed(0)
    for number, code in enumerate(_blocks(page, "python"), 1):
        exec(compile(code, f"{page.name}, block {number}", "exec"), names)
    # A page that scores a model must show one that has learned, and not only one that runs.
    if isinstance(scores := names.get("scores"), dict) and "classes" in scores:
        assert scores["classes"]["accuracy"]["mean"] > 60


@pytest.mark.usefixtures("beside_example_data", "without_plots")
def test_the_readmes_commands_run_on_the_example_data(command):
    lines = "".join(_blocks(ROOT / "README.md", "sh")).replace("\\\n", " ").replace("&&", "\n")
    calls = re.findall(r"^ *python -m gclfast[. ](.*examples/data.*)", lines, re.MULTILINE)
    assert calls
    for call in calls:
        words = shlex.split(call, comments=True)
        metrics = command(*words)
        if "accuracy" in metrics:
            assert metrics["accuracy"]["mean"] > 60, call  # Guessing among four topics gives 25.
        if "--out" in words:
            embeddings = gclfast.Embeddings.load(words[words.index("--out") + 1])
            assert embeddings.values.std(0).max() > 0, call


def _anchors(page):
    text = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_each_link_in_the_manual_leads_somewhere():
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text("utf-8")):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in _anchors(target)), (page.name, link)


def test_the_reference_has_each_public_name():
    names = {*gclfast.__all__, *(f"nn{name}" for name in gclfast.nn.__all__)} - {"nn"}
    assert {name.lower() for name in names} <= _anchors(DOCS / "api.md")


def test_the_reference_defines_each_type_that_it_names():
    page = (DOCS / "api.md").read_text("utf-8")
    types = " ".join(re.findall(r"`\s+\(`([^`]+)`\):", page))
    named = set(re.findall(r"\b[A-Z]\w+", types))
    defined = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (.*?) \|", page, re.MULTILINE)))
    standard = {"Any", "Callable", "Mapping", "None", "PathLike", "Sequence", "Series"}
    assert {"Samples", "GraphInput"} <= named <= {*defined, *gclfast.__all__, *standard}


@pytest.mark.parametrize("name", [name for name in METHODS if "Embedder." in name])
def test_an_inherited_example_shows_the_class_that_it_is_read_from(name):
    assert f"gclfast.{name.partition('.')[0]}" in attrgetter(name)(gclfast).__doc__


@pytest.mark.parametrize("name", ["train", "embed", "study", "info"])
def test_the_settings_have_each_flag(name, capsys):
    for words in (["--help"], ["--dataset", "mutag", "--help"]):
        with contextlib.suppress(SystemExit):
            main([name, *words])
    flags = set(re.findall(r"^  (--[\w-]+)", capsys.readouterr().out, re.MULTILINE))
    page = (DOCS / "settings.md").read_text("utf-8")
    assert flags and flags <= set(re.findall(r"`(--[\w-]+)", page))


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
