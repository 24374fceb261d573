"""Train embeddings without labels: of one graph's nodes, or of each graph in a collection."""

import json
import re
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gclfast.commands import answers, output
from gclfast.commands.checkpointing import checkpointed
from gclfast.commands.flags import Parser, add_setting_flags, given_settings
from gclfast.commands.kinds import GRAPHS, NODES, AnyKind, kind_of
from gclfast.commands.launch import disband, on_ranks
from gclfast.datasets.catalog import EXAMPLE
from gclfast.errors import InputError, require_integer
from gclfast.experiment.base import AnyExperiment, Outcome
from gclfast.experiment.summary import summary_lines
from gclfast.runtime.devices import resolve_device
from gclfast.runtime.memory import peak_memory_mb
from gclfast.runtime.progress import progress
from gclfast.runtime.ranks import LocalWork, Ranks
from gclfast.runtime.results import ANSWER_FILES, DESCRIPTION, REPORT, WEIGHTS, write_metrics
from gclfast.runtime.typing import Json
from gclfast.training.checkpoints import Checkpoints, Origin, stored_run
from gclfast.training.model_file import write_model
from gclfast.training.presets import resolved_preset
from gclfast.training.settings import Config, config_from

_EXAMPLE_FOLDER = Path("gclfast-example")
_PRESETS = (
    " In the preset paper, a named data set has its own settings, which replace the defaults shown "
    "here. A flag overrides both."
)
_EXAMPLES: dict[AnyKind, dict[str, str]] = {
    NODES: {
        "Try it on generated data, with all the answers and a report.": "",
        "Train on a public data set, and score the embeddings.": "--dataset cora --preset best",
        "Train on your own files, and save the embeddings, the model and a report.": (
            "--edges edges.csv --features nodes.csv --out run"
        ),
        "Also predict the missing labels, and suggest new links.": (
            "--edges edges.csv --labels labels.csv --answers labels links --out run"
        ),
        "List the flags for embedding whole graphs, such as molecules.": "--graphs PATH --help",
    },
    GRAPHS: {
        "Train on a public collection, and score the embeddings.": "--dataset mutag --preset best",
        "Embed each graph in a table of edges.": (
            "--graphs edges.csv --graph-column thread --out run"
        ),
        "Embed the molecules in a table of SMILES, and score them on one of its columns.": (
            "--graphs molecules.csv --label-column solubility --out run"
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
    add_setting_flags(parser, kind.config_type, kind.embedder_type.best_settings)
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
    results.add_argument(
        "--resume",
        action="store_true",
        help="go on from the checkpoint in --out, with its settings",
    )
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
    arguments = own.parse_args(words)
    if kind is NODES and arguments.dataset is None and arguments.edges is None:
        _use_example(arguments)
    return kind, arguments


def _use_example(arguments: Namespace) -> None:
    """Show all that the command does, where it was given no data."""
    arguments.dataset = EXAMPLE
    arguments.out = arguments.out or _EXAMPLE_FOLDER
    arguments.answers = arguments.answers or [*ANSWER_FILES]


def _settings(kind: AnyKind, arguments: Namespace, ranks: Ranks) -> tuple[Config, Origin]:
    """Return the settings: those of the flags, and then those of a checkpoint or of the preset."""
    given, stored = given_settings(arguments, kind.config_type), None
    if arguments.resume and arguments.out is not None:
        seed = given.get("seed", 0)
        stored = ranks.from_leader(lambda: stored_run(arguments.out, kind.name, seed))
    return ranks.agreed(lambda: _chosen(kind, arguments, given, stored))


def _chosen(
    kind: AnyKind, arguments: Namespace, given: Json, stored: tuple[Origin, Json] | None
) -> tuple[Config, Origin]:
    if stored is None:
        named = arguments.dataset not in (None, EXAMPLE)
        preset = resolved_preset(arguments.preset or ("paper" if named else None), given)
        return kind.preset_config(arguments.dataset, preset, given), Origin(kind.name, preset, {})
    origin, settings = stored
    if arguments.preset not in (None, origin.preset):
        raise InputError(
            f"The checkpoint in {arguments.out} was trained with --preset {origin.preset}. Leave "
            "out --preset, or leave out --resume to train from the start."
        )
    if arguments.dataset is None:
        vars(arguments).update(origin.reading)
    return config_from(kind.config_type, settings | given), origin


def _require_sound(arguments: Namespace, config: Config, files: list[str]) -> None:
    """Refuse whatever can be refused before the data is read."""
    require_integer("--runs", arguments.runs, 1)
    resolve_device(config.device)
    if arguments.checkpoint_every is not None:
        require_integer("--checkpoint-every", arguments.checkpoint_every, 1)
    if arguments.out is None and (arguments.checkpoint_every or arguments.resume):
        raise InputError("--checkpoint-every and --resume need --out, which holds the checkpoints.")
    if arguments.out is not None:
        output.folder_of(arguments).require_room(files)
    elif arguments.overwrite:
        raise InputError("--overwrite concerns the earlier results in --out. Pass that too.")


def _prepare(
    kind: AnyKind, arguments: Namespace, config: Config, preset: str, ranks: Ranks
) -> LocalWork[_Job]:
    """Load the data, and refuse whatever can be refused before training."""
    scoring = kind.scoring(arguments)
    config, warnings = kind.adapted(arguments, config, ranks)
    if ranks.leads:
        _require_sound(
            arguments, config, [*kind.files(arguments, config), DESCRIPTION, WEIGHTS, REPORT]
        )
    with progress("reading"):
        data, described = kind.load(arguments)
    asked = None if arguments.no_eval else scoring
    experiment = kind.experiment_type(data, config, arguments.runs, asked, ranks, preset)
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
    kind: AnyKind,
    arguments: Namespace,
    experiment: AnyExperiment,
    outcome: Outcome,
    checkpoints: Checkpoints,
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
        with checkpoints.folder.replacing(checkpoints.own) as scratch, progress("writing"):
            output.write_embeddings(scratch, items.ids, outcome.embeddings, factors, formats)
            answers.write(scratch, found)
            write_model(scratch, model.saved_form())
            (scratch / REPORT).write_text(page, encoding="utf-8")
            write_metrics(scratch, metrics)
    except InputError as error:
        if not experiment.config.epochs:
            raise
        raise InputError(
            f"{error} The training is kept in the checkpoint files there: add --resume to use them."
        ) from error
    output.mention_earlier(checkpoints.folder)
    print(f"Wrote {', '.join(metrics['files'])} to {arguments.out}", file=sys.stderr)


def _train(words: Sequence[str] | None, ranks: Ranks) -> None:
    kind, arguments = ranks.agreed(lambda: _parse(words, ranks))
    config, origin = _settings(kind, arguments, ranks)
    (experiment, described, warnings), _ = ranks.compared(
        "The ranks", lambda: _prepare(kind, arguments, config, origin.preset, ranks)
    )
    saved = None
    if arguments.out is not None:
        folder, every = output.folder_of(arguments), arguments.checkpoint_every
        saved = Checkpoints(folder, origin, experiment.data.digest, every, arguments.resume)
    with checkpointed(saved, config.seed):
        models = experiment.train(saved)
        experiment.train_for_tasks()
        peak = max(ranks.objects(peak_memory_mb()))
        disband(ranks)
        if not ranks.leads:
            return
        outcome = experiment.assess(models, peak)
        warnings += outcome.metrics["warnings"]
        outcome = outcome._replace(metrics=described | outcome.metrics | {"warnings": warnings})
        if saved is not None:
            _write(kind, arguments, experiment, outcome, saved)
    lines = [json.dumps(outcome.metrics)] if arguments.json else summary_lines(experiment, outcome)
    if saved is not None and not arguments.json:
        lines.append(f"report: {arguments.out / REPORT}")
    print("\n".join(lines), flush=True)
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    return on_ranks(lambda ranks: _train(argv, ranks))
