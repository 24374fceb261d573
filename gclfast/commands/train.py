"""Train embeddings without labels: of one graph's nodes, or of each graph in a collection."""

import json
import re
import sys
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from gclfast.commands import answers, output
from gclfast.commands.checkpointing import checkpointed, resumed_settings
from gclfast.commands.flags import Parser, add_setting_flags
from gclfast.commands.kinds import GRAPHS, NODES, AnyKind, kind_of
from gclfast.commands.launch import disband, on_ranks
from gclfast.errors import InputError, require_integer
from gclfast.evaluation.task import Scoring
from gclfast.experiment.base import AnyExperiment, Outcome
from gclfast.experiment.summary import summary_lines
from gclfast.runtime.atomic import require_writable
from gclfast.runtime.devices import resolve_device
from gclfast.runtime.memory import peak_memory_mb
from gclfast.runtime.ownership import REPORT_MARK
from gclfast.runtime.progress import progress
from gclfast.runtime.ranks import LocalWork, Ranks
from gclfast.runtime.typing import Json
from gclfast.training.checkpoints import checkpoint_name
from gclfast.training.model_file import DESCRIPTION, WEIGHTS, write_model
from gclfast.training.settings import Config

_PRESETS = (
    " A named data set has its own preset, which replaces the defaults shown here; a flag "
    "overrides both."
)
_EXAMPLES: dict[AnyKind, dict[str, str]] = {
    NODES: {
        "Train on a public data set, and score the embeddings.": "--dataset cora --preset best",
        "Train on your own files, and save the embeddings, the model and a report.": (
            "--edges edges.csv --features nodes.csv --preset best --out run"
        ),
        "Also predict the missing labels, and suggest new links.": (
            "--edges edges.csv --labels labels.csv --preset best --answers labels links --out run"
        ),
        "List the flags for embedding whole graphs, such as molecules.": "--graphs PATH --help",
    },
    GRAPHS: {
        "Train on a public collection, and score the embeddings.": "--dataset mutag --preset best",
        "Embed each graph in a table of edges.": (
            "--graphs edges.csv --graph-column thread --preset best --out run"
        ),
        "Embed the molecules in a table of SMILES, and score them on one of its columns.": (
            "--graphs molecules.csv --label-column solubility --preset best --out run"
        ),
    },
}


class _Job(NamedTuple):
    experiment: AnyExperiment
    described: Json
    warnings: list[str]


def parser(kind: AnyKind) -> Parser:
    parser = Parser("train", kind.training_help + _PRESETS, kind.help_flags)
    parser.examples = _EXAMPLES[kind]
    kind.add_flags(parser, training=True)
    add_setting_flags(parser, kind.config_type)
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
    output.add_flags(results)
    results.add_argument(
        "--checkpoint-every",
        type=int,
        metavar="N",
        help="save the progress in --out every N epochs (default: at the end, and at Ctrl-C)",
    )
    results.add_argument("--resume", action="store_true", help="go on from the checkpoint in --out")
    results.add_argument("--json", action="store_true", help="print one JSON object")
    answers.add_flags(parser)
    return parser


def _parse(words: Sequence[str] | None, ranks: Ranks) -> tuple[AnyKind, Namespace]:
    kind = kind_of("train", words)
    if kind is GRAPHS and ranks.count > 1:
        raise InputError("Embeddings of whole graphs train in one process. Leave out torchrun.")
    own, other = parser(kind), NODES if kind is GRAPHS else GRAPHS
    for word in own.parse_known_args(words)[1]:
        if (flag := word.partition("=")[0]) in re.findall(
            r"--[\w-]+", parser(other).format_usage()
        ):
            own.error(f"{flag} applies to {other.subject}")
    return kind, own.parse_args(words)


def _require_sound(arguments: Namespace, config: Config, files: list[str]) -> None:
    """Refuse whatever can be refused before the data is read."""
    require_integer("--runs", arguments.runs, 1)
    resolve_device(config.device)
    if arguments.checkpoint_every is not None:
        require_integer("--checkpoint-every", arguments.checkpoint_every, 1)
    if arguments.out is None and (arguments.checkpoint_every or arguments.resume):
        raise InputError("--checkpoint-every and --resume need --out, which holds the checkpoints.")
    if arguments.out is not None:
        output.require_inputs_kept(arguments, files)
        seeds = range(config.seed, config.seed + arguments.runs)
        require_writable(arguments.out, chain(files, map(checkpoint_name, seeds)))


def _prepare(
    kind: AnyKind, arguments: Namespace, config: Config, scoring: Scoring, ranks: Ranks
) -> LocalWork[_Job]:
    """Load the data, and refuse whatever can be refused before training."""
    config, warnings = kind.adapted(arguments, config, ranks)
    if ranks.leads:
        _require_sound(
            arguments, config, [*kind.files(arguments, config), DESCRIPTION, WEIGHTS, "report.html"]
        )
    with progress("reading"):
        data, described = kind.load(arguments)
    asked = None if arguments.no_eval else scoring
    experiment = kind.experiment_type(data, config, arguments.runs, asked, ranks)
    experiment.check()
    if ranks.leads and arguments.out is not None:
        items, width = experiment.items, config.embedding_width
        output.require_room(arguments, items.ids, width, experiment.weight_bytes())
        answers.require_possible(arguments, items, width)
    common = {"--runs": arguments.runs, "--checkpoint-every": arguments.checkpoint_every}
    common["tasks"] = [*experiment.tasks]
    common["use of --out"] = arguments.out is not None
    return LocalWork(_Job(experiment, described, warnings), common)


def _write(
    kind: AnyKind, arguments: Namespace, experiment: AnyExperiment, outcome: Outcome
) -> None:
    from gclfast.experiment.report import report_page  # It loads matplotlib.

    metrics, model, items = outcome.metrics, outcome.models[0], experiment.items
    found = answers.find(arguments, model, outcome.embeddings, items, metrics)
    with progress("drawing the report"):
        page = report_page(experiment, outcome, found)
    metrics["peak_memory_mb"] = max(metrics["peak_memory_mb"], peak_memory_mb())
    factors, formats = (
        kind.factors(model, experiment.data, outcome.embeddings),
        output.formats_of(arguments),
    )
    try:
        with output.replacing_results(arguments, metrics) as folder, progress("writing"):
            output.write_embeddings(folder, items.ids, outcome.embeddings, factors, formats)
            answers.write(folder, found)
            write_model(folder, model.saved_form())
            (folder / "report.html").write_text(page + REPORT_MARK, encoding="utf-8")
    except InputError as error:
        if not experiment.config.epochs:
            raise
        raise InputError(
            f"{error} The training is kept in the checkpoint files there: add --resume to use them."
        ) from error
    print(f"Wrote {', '.join(metrics['files'])} to {arguments.out}", file=sys.stderr)


def _train(words: Sequence[str] | None, ranks: Ranks) -> None:
    kind, arguments = ranks.agreed(lambda: _parse(words, ranks))
    asked, scoring = ranks.agreed(lambda: kind.requested(arguments))
    config = replace(
        asked, **ranks.from_leader(lambda: resumed_settings(arguments, asked, kind.name))
    )
    (experiment, described, warnings), _ = ranks.compared(
        "The ranks", lambda: _prepare(kind, arguments, config, scoring, ranks)
    )
    with checkpointed(arguments, experiment.config, kind.name, experiment.data.digest) as saved:
        models = experiment.train(saved)
        experiment.train_for_tasks()
        peak = max(ranks.objects(peak_memory_mb()))
        disband(ranks)
        if not ranks.leads:
            return
        outcome = experiment.assess(models, peak)
        warnings += outcome.metrics["warnings"]
        outcome = outcome._replace(metrics=described | outcome.metrics | {"warnings": warnings})
        if arguments.out is not None:
            _write(kind, arguments, experiment, outcome)
    lines = [json.dumps(outcome.metrics)] if arguments.json else summary_lines(experiment, outcome)
    print("\n".join(lines), flush=True)
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    return on_ranks(lambda ranks: _train(argv, ranks))
