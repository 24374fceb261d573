"""Adds and reads the flags of `gclfast train`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gclfast.commands import output, source
from gclfast.commands.flags import (
    Parser,
    add_preset_flag,
    add_setting_flags,
    given_settings,
    names_whole_graphs,
)
from gclfast.commands.output import Output
from gclfast.commands.source import Source
from gclfast.datasets.catalog import COLLECTIONS, EXAMPLE
from gclfast.errors import InputError, require_integer
from gclfast.models.nodes.config import NodeConfig
from gclfast.models.nodes.embedder import NodeEmbedder
from gclfast.models.whole_graphs.config import GraphConfig
from gclfast.models.whole_graphs.embedder import GraphEmbedder
from gclfast.pipeline.answers import ANSWERS
from gclfast.pipeline.request import TASKS, Request
from gclfast.runtime.typing import Json

_EXAMPLE_FOLDER = Path("gclfast-example")
_PRESETS = (
    "In the preset paper, a named data set has its own settings, which replace the defaults shown "
    "here. A flag overrides both."
)
_NODE_EXAMPLES = {
    "Try it on generated data, with all the answers and a report.": "",
    "Train on a public data set, and score the embeddings.": "--dataset cora --preset best",
    "Train on your own files, and save the embeddings, the model and a report.": (
        "--edges edges.csv --features nodes.csv --out run"
    ),
    "Also predict the missing labels, and suggest new links.": (
        "--edges edges.csv --labels labels.csv --answers labels links --out run"
    ),
    "List the flags for embedding whole graphs, such as molecules.": "--graphs PATH --help",
}
_GRAPH_EXAMPLES = {
    "Train on a public collection, and score the embeddings.": "--dataset mutag --preset best",
    "Embed each graph in a table of edges.": "--graphs edges.csv --graph-column thread --out run",
    "Embed the molecules in a table of SMILES, and score them on one of its columns.": (
        "--graphs molecules.csv --label-column solubility --out run"
    ),
}


class TrainFlags(NamedTuple):
    source: Source
    preset: str | None
    settings: Json  # These are only the ones that were given.
    request: Request
    output: Output | None
    checkpoint_every: int | None
    resume: bool
    json: bool


def _node_parser() -> Parser:
    parser = Parser(
        "train",
        "Train node embeddings without labels, and score them beside controls. The graph is a "
        "named data set, or your own files from --edges on. Without either, it is a generated "
        f"example, whose answers and report go to the folder {_EXAMPLE_FOLDER}. {_PRESETS}",
    )
    parser.examples = _NODE_EXAMPLES
    parser.epilog = (
        "For one embedding of each graph in a collection, pass --graphs with a table of edges, "
        f"a table of SMILES or TU files, or --dataset with one of {', '.join(COLLECTIONS)}. "
        f"These take other flags: see `{parser.prog} --dataset mutag --help`."
    )
    add_preset_flag(source.add_flags(parser, whole_graphs=False, training=True))
    parser.add_argument_group("scores").add_argument(
        "--tasks",
        nargs="+",
        metavar="NAME",
        help=f"any of {', '.join(TASKS['node'])}; links trains a second model on 90%% of the edges "
        "(default: classes if there are labels, and else the other two; links comes with its "
        "answer)",
    )
    parser.add_argument_group("retraining").add_argument(
        "--align-to",
        type=Path,
        metavar="DIR",
        help="rotate the model onto the embeddings of an earlier run, by the nodes that both have",
    )
    add_setting_flags(parser, NodeConfig, NodeEmbedder.best_settings)
    return parser


def _graph_parser() -> Parser:
    parser = Parser(
        "train",
        "Train embeddings of whole graphs without labels, and score them beside controls. "
        + _PRESETS,
        "--graphs PATH --help",
    )
    parser.examples = _GRAPH_EXAMPLES
    add_preset_flag(source.add_flags(parser, whole_graphs=True, training=True))
    parser.add_argument_group("fine-tuning").add_argument(
        "--label-rate",
        type=float,
        nargs="+",
        metavar="X",
        help="also fine-tune on these shares of the labels, such as 0.01 0.1 0.2 (default: none)",
    )
    add_setting_flags(parser, GraphConfig, GraphEmbedder.best_settings)
    return parser


def parser(whole_graphs: bool) -> Parser:
    parser = _graph_parser() if whole_graphs else _node_parser()
    results = parser.add_argument_group("results")
    results.add_argument(
        "--runs", type=int, default=1, metavar="N", help="seeds to train with (default: 1)"
    )
    results.add_argument("--no-eval", action="store_true", help="skip the scoring")
    results.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="write the embeddings, the metrics, the model and a report (default: no files)",
    )
    results.add_argument(
        "--checkpoint-every",
        type=int,
        metavar="N",
        help="save the progress in --out every N epochs (default: at the end, and at Ctrl-C)",
    )
    results.add_argument(
        "--resume",
        action="store_true",
        help="go on from the checkpoint in --out, with its settings",
    )
    output.add_flags(parser, results)
    return parser


def _parsed(words: Sequence[str] | None, whole_graphs: bool) -> Json:
    """Parse the flags. One that only the other kind of data has gets a message that says so."""
    own, others = parser(whole_graphs), parser(not whole_graphs).format_usage()
    subject = "whole graphs, so it needs --graphs or a collection"
    if whole_graphs:
        subject = "one graph's nodes, and not to a collection"
    for word in own.parse_known_args(words)[1]:
        if (flag := word.partition("=")[0]) in re.findall(r"--[\w-]+", others):
            own.error(f"{flag} applies to {subject}")
    return own.flags(words)


def _request(flags: Json, whole_graphs: bool) -> Request:
    tasks, rates = flags.get("tasks"), flags.get("label_rate")
    if flags["no_eval"] and (tasks or rates):
        flag = "--tasks" if tasks else "--label-rate"
        raise InputError(f"{flag} asks for a score, and --no-eval for none. Drop one.")
    return Request(
        "graph" if whole_graphs else "node",
        [] if flags["no_eval"] else tasks,
        flags["answers"],
        flags["runs"],
        output.answer_options(flags),
        rates or (),
        flags.get("align_to"),
    )


def parse(words: Sequence[str] | None) -> TrainFlags:
    whole_graphs = names_whole_graphs("train", words)
    flags = _parsed(words, whole_graphs)
    if not whole_graphs and flags["dataset"] is None and flags["edges"] is None:
        # Without data, the command shows all that it does.
        flags["dataset"] = EXAMPLE
        flags["out"] = flags["out"] or _EXAMPLE_FOLDER
        flags["answers"] = flags["answers"] or [*ANSWERS]
    if flags["checkpoint_every"] is not None:
        require_integer("--checkpoint-every", flags["checkpoint_every"], 1)
    data = Source.from_flags(flags, whole_graphs)
    return TrainFlags(
        data,
        flags["preset"],
        given_settings(flags, GraphConfig if whole_graphs else NodeConfig),
        _request(flags, whole_graphs),
        Output.from_flags(flags, data.inputs),
        flags["checkpoint_every"],
        flags["resume"],
        flags["json"],
    )
