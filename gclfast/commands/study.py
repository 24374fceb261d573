"""Regenerate a table, a figure or the presets.

`table`, `ablation`, `search` and `sensitivity` log each run in --out, and resume from there.
Collections of graphs have their own studies: see `gclfast study --dataset mutag --help`.
"""

from collections.abc import Sequence
from dataclasses import asdict
from typing import NamedTuple

from gclfast.commands.errors import exit_status
from gclfast.commands.flags import (
    Parser,
    add_setting_flags,
    add_study_flags,
    given_settings,
    names_whole_graphs,
)
from gclfast.datasets.catalog import BENCHMARKS, COLLECTIONS, DATASETS, load_dataset
from gclfast.errors import InputError, require_choice, require_integer
from gclfast.models.nodes.config import NodeConfig
from gclfast.models.nodes.presets import preset_config
from gclfast.models.presets import PRESETS
from gclfast.models.whole_graphs import presets as graph_presets
from gclfast.models.whole_graphs.config import GraphConfig
from gclfast.runtime.atomic import require_writable, write_json
from gclfast.runtime.results import ResultFolder
from gclfast.runtime.typing import Json
from gclfast.studies.nodes import dynamics, pictures, sensitivity, tables
from gclfast.studies.nodes.search import run_search
from gclfast.studies.nodes.trials import Trials
from gclfast.studies.nodes.watching import Subject
from gclfast.studies.whole_graphs import tables as graph_tables
from gclfast.studies.whole_graphs.figures import FIGURES as GRAPH_FIGURES
from gclfast.studies.whole_graphs.trials import GraphTrials

FIGURES = {
    study.__name__: study
    for study in (
        dynamics.indicators,
        dynamics.spectrum,
        pictures.correlation,
        sensitivity.sensitivity,
        dynamics.smoothness,
        pictures.whitening,
        pictures.tsne,
    )
}
STUDIES = ("table", "ablation", "search", *FIGURES)


_GRAPH_STUDIES = (*graph_tables.STUDIES, *GRAPH_FIGURES)
_NODE_EXAMPLES = {
    "Compare the losses on two data sets.": "table --dataset cora citeseer --runs 2",
    "Draw t-SNE maps of the embeddings, into the folder `figures`.": "tsne --out figures",
    "List the studies of whole graphs.": "--dataset mutag --help",
}
_GRAPH_EXAMPLES = {
    "Score DGCL beside its controls on two collections.": "table --dataset mutag proteins",
    "Plot the accuracy against the main settings.": "sensitivity --dataset mutag --runs 1",
}


def parser(whole_graphs: bool) -> Parser:
    if not whole_graphs:
        parser, names = Parser("study", __doc__), STUDIES
        datasets = "one for a figure (default: cora); any number for others (default: as published)"
        add_study_flags(parser, datasets, "seeds of a table; at most 3 for dc and grace")
    else:
        purpose = "Regenerate a table or a figure of DGCL. It logs each score in --out, to resume."
        parser, names = Parser("study", purpose, "--dataset mutag --help"), _GRAPH_STUDIES
        runs = "seeds; at most 3 in a table's largest data sets"
        add_study_flags(parser, ", ".join(COLLECTIONS), runs)
    parser.examples = _GRAPH_EXAMPLES if whole_graphs else _NODE_EXAMPLES
    parser.add_argument("name", metavar="NAME", help=", ".join(names))
    add_setting_flags(parser, GraphConfig if whole_graphs else NodeConfig, {})
    return parser


class _Study(NamedTuple):
    name: str
    datasets: list[str]
    data_root: str | None
    preset: str
    settings: Json
    runs: int
    folder: ResultFolder


def _figure(study: _Study) -> None:
    name, (dataset, *others) = study.name, study.datasets or ["cora"]
    if others:
        raise InputError(f"The {name} study takes one data set, got {1 + len(others)}.")
    config = preset_config(dataset, study.preset, study.settings)
    if config.loss_name is not None:
        raise InputError("The figures compare consistency and decorrelation terms. Drop --loss.")
    graph = load_dataset("synthetic" if name == "whitening" else dataset, study.data_root)
    if name == "sensitivity" and graph.split is not None and not len(graph.split.validation):
        raise InputError(f"The sensitivity study needs validation nodes, and {dataset} has none.")
    trials = Trials(study.folder.path, study.data_root, read_test=False)
    finding = FIGURES[name](Subject(dataset, graph, config, trials))
    subject = {} if name == "whitening" else {"dataset": dataset, "config": asdict(config)}
    finding.write(study.folder, name, subject)


def _search(study: _Study) -> None:
    if study.settings:
        raise InputError("The search chooses the settings itself, so it takes none as flags.")
    datasets = study.datasets or BENCHMARKS
    for dataset in datasets:
        require_choice("The search's dataset", dataset, BENCHMARKS)
    trials = Trials(study.folder.path, study.data_root, read_test=False)
    betas, presets = run_search(trials, datasets)
    with study.folder.adding() as folder:
        write_json(folder / "default_betas.json", betas)
        write_json(folder / "presets.json", presets)
    print(f"Wrote presets.json and default_betas.json to {study.folder.path}")


def _table(study: _Study) -> None:
    settings = study.settings
    if {"consistency", "decorrelation", "loss_name"} & set(settings):
        raise InputError("A table's rows set --consistency, --decorrelation and --loss. Drop them.")
    ablation = study.name == "ablation"
    table = f"{study.preset}-ablation".removeprefix("paper-") if ablation else study.preset
    usual = tables.ABLATION_DATASETS if table == "ablation" else BENCHMARKS
    datasets = study.datasets or usual
    for dataset in datasets:
        require_choice("dataset", dataset, DATASETS)
    stem = "table" if table == "paper" else table
    trials = Trials(study.folder.path, study.data_root, read_test=True)
    cells = list(tables.cells(trials, table, datasets, study.runs, settings))
    with study.folder.adding() as folder:
        print(tables.write_table(folder / stem, cells), end="")


def _of_collections(study: _Study) -> None:
    name, datasets = study.name, study.datasets
    require_choice("A study of collections", name, _GRAPH_STUDIES)
    settings = study.settings
    for dataset in datasets:
        require_choice("Each data set of a study of collections", dataset, COLLECTIONS)
    configs = {
        dataset: graph_presets.preset_config(dataset, study.preset, settings)
        for dataset in datasets
    }
    if name in ("ablation", "correlation") and any(c.factors == 1 for c in configs.values()):
        raise InputError(f"The {name} study compares factors, so it needs at least 2.")
    name = graph_tables.table_name(name, study.preset)
    trials = GraphTrials(study.folder.path, study.data_root)
    if name in graph_tables.TABLES:
        cells = graph_tables.measure(trials, name, configs, study.runs)
        text = graph_tables.as_markdown(name, cells)
        with study.folder.adding() as folder:
            (folder / f"dgcl-{name}.md").write_text(text, encoding="utf-8")
            write_json(folder / f"dgcl-{name}.json", cells)
        print(text, end="")
        return
    for dataset, config in configs.items():
        finding = GRAPH_FIGURES[name](trials, dataset, config, study.runs)
        subject = {"dataset": dataset, "config": asdict(config)}
        finding.write(study.folder, f"{name}-{dataset}", subject)


def _study(words: Sequence[str] | None) -> None:
    whole_graphs = names_whole_graphs("study", words)
    flags = parser(whole_graphs).flags(words)
    require_choice("--preset", flags["preset"], PRESETS)
    require_integer("--runs", flags["runs"], 1)
    require_writable(flags["out"])
    study = _Study(
        flags["name"],
        [*dict.fromkeys(flags["dataset"] or ())],
        flags["data_root"],
        flags["preset"],
        given_settings(flags, GraphConfig if whole_graphs else NodeConfig),
        flags["runs"],
        ResultFolder(flags["out"], flags["overwrite"]),
    )
    if whole_graphs:
        return _of_collections(study)
    require_choice("The study", study.name, STUDIES)
    {"table": _table, "ablation": _table, "search": _search}.get(study.name, _figure)(study)


def main(argv: Sequence[str] | None = None) -> int:
    return exit_status(lambda: _study(argv))
