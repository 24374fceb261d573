"""Regenerate a table, a figure or the presets.

`table`, `ablation`, `search` and `sensitivity` log each run in --out, and resume from there.
Collections of graphs have their own studies: see `gclfast study --dataset mutag --help`.
"""

import argparse
from collections.abc import Sequence
from dataclasses import asdict

from gclfast.commands.errors import exit_status
from gclfast.commands.flags import (
    Parser,
    add_setting_flags,
    add_study_flags,
    given_settings,
)
from gclfast.commands.kinds import GRAPHS, NODES, AnyKind, kind_of
from gclfast.datasets.catalog import BENCHMARKS, COLLECTIONS, DATASETS, load_dataset
from gclfast.errors import InputError, require_choice, require_integer
from gclfast.graphs import presets as graph_presets
from gclfast.graphs.config import GraphConfig
from gclfast.nodes.config import NodeConfig
from gclfast.nodes.presets import preset_config
from gclfast.runtime.atomic import require_writable, write_json
from gclfast.runtime.results import ResultFolder
from gclfast.studies.graphs import tables as graph_tables
from gclfast.studies.graphs.figures import FIGURES as GRAPH_FIGURES
from gclfast.studies.graphs.trials import GraphTrials
from gclfast.studies.nodes import dynamics, pictures, sensitivity, tables
from gclfast.studies.nodes.search import run_search
from gclfast.studies.nodes.trials import Trials
from gclfast.studies.nodes.watching import Subject
from gclfast.training.presets import PRESETS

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
_EXAMPLES: dict[AnyKind, dict[str, str]] = {
    NODES: {
        "Compare the losses on two data sets.": "table --dataset cora citeseer --runs 2",
        "Draw t-SNE maps of the embeddings, into the folder `figures`.": "tsne --out figures",
        "List the studies of whole graphs.": "--dataset mutag --help",
    },
    GRAPHS: {
        "Score DGCL beside its controls on two collections.": "table --dataset mutag proteins",
        "Plot the accuracy against the main settings.": "sensitivity --dataset mutag --runs 1",
    },
}


def parser(kind: AnyKind) -> Parser:
    if kind is NODES:
        parser, names = Parser("study", __doc__), STUDIES
        datasets = "one for a figure (default: cora); any number for others (default: the paper's)"
        add_study_flags(parser, datasets, "seeds of a table; at most 3 for dc and grace")
    else:
        purpose = "Regenerate a table or a figure of DGCL. It logs each score in --out, to resume."
        parser, names = Parser("study", purpose, "--dataset mutag --help"), _GRAPH_STUDIES
        runs = "seeds; at most 3 in a table's largest data sets"
        add_study_flags(parser, ", ".join(COLLECTIONS), runs)
    parser.examples = _EXAMPLES[kind]
    parser.add_argument("name", metavar="NAME", help=", ".join(names))
    add_setting_flags(parser, kind.config_type, {})
    return parser


def _folder(arguments: argparse.Namespace) -> ResultFolder:
    return ResultFolder(arguments.out, arguments.overwrite)


def _figure(arguments: argparse.Namespace) -> None:
    name, (dataset, *others) = arguments.name, arguments.dataset or ["cora"]
    if others:
        raise InputError(f"The {name} study takes one data set, got {1 + len(others)}.")
    config = preset_config(dataset, arguments.preset, given_settings(arguments, NodeConfig))
    if config.loss_name is not None:
        raise InputError("The figures compare consistency and decorrelation terms. Drop --loss.")
    graph = load_dataset("synthetic" if name == "whitening" else dataset, arguments.data_root)
    if name == "sensitivity" and graph.split is not None and not len(graph.split.validation):
        raise InputError(f"The sensitivity study needs validation nodes, and {dataset} has none.")
    trials = Trials(arguments.out, arguments.data_root, read_test=False)
    finding = FIGURES[name](Subject(dataset, graph, config, trials))
    subject = {} if name == "whitening" else {"dataset": dataset, "config": asdict(config)}
    finding.write(_folder(arguments), name, subject)


def _search(arguments: argparse.Namespace) -> None:
    if given_settings(arguments, NodeConfig):
        raise InputError("The search chooses the settings itself, so it takes none as flags.")
    datasets = arguments.dataset or BENCHMARKS
    for dataset in datasets:
        require_choice("The search's dataset", dataset, BENCHMARKS)
    trials = Trials(arguments.out, arguments.data_root, read_test=False)
    betas, presets = run_search(trials, datasets)
    with _folder(arguments).adding() as folder:
        write_json(folder / "default_betas.json", betas)
        write_json(folder / "presets.json", presets)
    print(f"Wrote presets.json and default_betas.json to {arguments.out}")


def _table(arguments: argparse.Namespace) -> None:
    require_integer("--runs", arguments.runs, 1)
    settings = given_settings(arguments, NodeConfig)
    if {"consistency", "decorrelation", "loss_name"} & set(settings):
        raise InputError("A table's rows set --consistency, --decorrelation and --loss. Drop them.")
    ablation = arguments.name == "ablation"
    table = f"{arguments.preset}-ablation".removeprefix("paper-") if ablation else arguments.preset
    usual = tables.ABLATION_DATASETS if table == "ablation" else BENCHMARKS
    datasets = list(dict.fromkeys(arguments.dataset or usual))
    for dataset in datasets:
        require_choice("dataset", dataset, DATASETS)
    stem = "table" if table == "paper" else table
    trials = Trials(arguments.out, arguments.data_root, read_test=True)
    cells = list(tables.cells(trials, table, datasets, arguments.runs, settings))
    with _folder(arguments).adding() as folder:
        print(tables.write_table(folder / stem, cells), end="")


def _of_collections(arguments: argparse.Namespace) -> None:
    name, datasets = arguments.name, list(dict.fromkeys(arguments.dataset))
    require_choice("A study of collections", name, _GRAPH_STUDIES)
    require_integer("--runs", arguments.runs, 1)
    settings = given_settings(arguments, GraphConfig)
    for dataset in datasets:
        require_choice("Each data set of a study of collections", dataset, COLLECTIONS)
    configs = {
        dataset: graph_presets.preset_config(dataset, arguments.preset, settings)
        for dataset in datasets
    }
    if name in ("ablation", "correlation") and any(c.factors == 1 for c in configs.values()):
        raise InputError(f"The {name} study compares factors, so it needs at least 2.")
    name = graph_tables.table_name(name, arguments.preset)
    trials = GraphTrials(arguments.out, arguments.data_root)
    if name in graph_tables.TABLES:
        cells = graph_tables.measure(trials, name, configs, arguments.runs)
        text = graph_tables.as_markdown(name, cells)
        with _folder(arguments).adding() as folder:
            (folder / f"dgcl-{name}.md").write_text(text, encoding="utf-8")
            write_json(folder / f"dgcl-{name}.json", cells)
        print(text, end="")
        return
    for dataset, config in configs.items():
        finding = GRAPH_FIGURES[name](trials, dataset, config, arguments.runs)
        subject = {"dataset": dataset, "config": asdict(config)}
        finding.write(_folder(arguments), f"{name}-{dataset}", subject)


def _study(words: Sequence[str] | None) -> None:
    kind = kind_of("study", words)
    arguments = parser(kind).parse_args(words)
    require_choice("--preset", arguments.preset, PRESETS)
    require_writable(arguments.out)
    if kind is not NODES:
        return _of_collections(arguments)
    require_choice("The study", arguments.name, STUDIES)
    {"table": _table, "ablation": _table, "search": _search}.get(arguments.name, _figure)(arguments)


def main(argv: Sequence[str] | None = None) -> int:
    return exit_status(lambda: _study(argv))
