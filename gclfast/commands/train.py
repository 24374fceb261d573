"""Train embeddings without labels: of one graph's nodes, or of each graph in a collection."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial

from gclfast.commands.launch import disband, on_ranks, own_device
from gclfast.commands.output import show
from gclfast.commands.resuming import checkpointed, resumed_run
from gclfast.commands.train_flags import TrainFlags, parse
from gclfast.datasets.catalog import EXAMPLE
from gclfast.datasets.synthetic import synthetic_sizes
from gclfast.errors import InputError
from gclfast.models.checkpoints import Checkpoints, Origin, training_digest
from gclfast.models.embedder import AnyEmbedder
from gclfast.models.nodes import presets as node_presets
from gclfast.models.nodes.embedder import NodeEmbedder
from gclfast.models.nodes.footprint import Sizes, require_memory_to_fit
from gclfast.models.presets import resolved_preset
from gclfast.models.whole_graphs import presets as graph_presets
from gclfast.models.whole_graphs.embedder import GraphEmbedder
from gclfast.pipeline.exports import require_room
from gclfast.pipeline.job import Job
from gclfast.pipeline.parts import shared_folder
from gclfast.pipeline.result import Result, result_files
from gclfast.runtime.memory import peak_memory_mb
from gclfast.runtime.progress import progress
from gclfast.runtime.ranks import LocalWork, Ranks
from gclfast.runtime.results import DESCRIPTION, REPORT, WEIGHTS, part_name
from gclfast.runtime.typing import Json


def _model(flags: TrainFlags, ranks: Ranks) -> AnyEmbedder:
    """Return the model that the flags describe, with a named data set's own settings."""
    dataset, preset = flags.source.dataset, flags.preset
    if preset is None and dataset not in (None, EXAMPLE):
        preset = "paper"
    preset = resolved_preset(preset, flags.settings)
    if flags.source.whole_graphs:
        if ranks.count > 1:
            raise InputError("Embeddings of whole graphs train in one process. Leave out torchrun.")
        settings = asdict(graph_presets.preset_config(dataset, preset, flags.settings))
        return GraphEmbedder(preset=preset, **settings)
    settings = asdict(node_presets.preset_config(dataset, preset, flags.settings))
    settings["device"] = own_device(settings["device"], ranks)
    model = NodeEmbedder(preset=preset, group=ranks.group, **settings)
    if dataset == "synthetic" and flags.source.nodes is not None:
        sizes = Sizes(*synthetic_sizes(flags.source.nodes))
        require_memory_to_fit(sizes, model.config, model.backend, ranks.count, loaded=False)
    return model


def _job(flags: TrainFlags, ranks: Ranks) -> LocalWork[Job]:
    """Load the data, and refuse whatever can be refused before training."""
    model, request = _model(flags, ranks), flags.request
    output = flags.output if ranks.leads else None
    if output is not None:
        files = result_files(model, request, output.formats)
        files += [part_name(index, ranks.count) for index in range(ranks.count)]
        output.folder.require_room([*files, DESCRIPTION, WEIGHTS, REPORT])
    with progress("reading"):
        data = flags.source.load()
    job = Job(model, data, request)
    if output is not None:
        width, weights = model.config.embedding_width, model.weight_bytes(job.data)
        require_room(output.folder.path, job.items.ids, width, output.formats, weights)
    common = {
        "--runs": request.runs,
        "--checkpoint-every": flags.checkpoint_every,
        "tasks": [*job.scorer.tasks],
        "use of --out": flags.output is not None,
        "--formats": flags.output and flags.output.formats,
        "--answers": [*request.answers],
        "use of --align-to": request.align_to is not None,
    }
    return LocalWork(job, common)


def _written(result: Result, checkpoints: Checkpoints, formats: Sequence[str]) -> Json:
    try:
        return result.write(checkpoints.folder, formats, checkpoints.own)
    except InputError as error:
        if not result.model.config.epochs:
            raise
        raise InputError(
            f"{error} The training is kept in the checkpoint files there: add --resume to use them."
        ) from error


def _train(words: Sequence[str] | None, ranks: Ranks) -> None:
    flags, reading = resumed_run(ranks.agreed(lambda: parse(words)), ranks)
    job, _ = ranks.compared("The ranks", lambda: _job(flags, ranks))
    output, checkpoints = flags.output, None
    if output is not None:
        origin = Origin(job.model.noun, job.model.preset, reading)
        digest = partial(training_digest, job.data, job.model.config)
        checkpoints = Checkpoints(
            output.folder, origin, digest, flags.checkpoint_every, flags.resume
        )
    in_parts = output.folder.path if output is not None and output.formats == ["parquet"] else None
    with checkpointed(checkpoints, job.model.config.seed), ExitStack() as stack:
        job.train(checkpoints)
        job.collect(stack.enter_context(shared_folder(in_parts, ranks)))
        peak = max(ranks.objects(peak_memory_mb()))
        disband(ranks)
        if not ranks.leads:
            return
        result = job.finish(flags.source.name, peak)
        text, metrics = result.summary(), result.metrics
        if output is not None and checkpoints is not None:
            metrics = _written(result, checkpoints, output.formats)
            output.mention_earlier()
            print(f"Wrote {', '.join(metrics['files'])} to {output.folder.path}", file=sys.stderr)
            text += f"\nreport: {output.folder.path / REPORT}"
        else:
            print("No files were written. Pass --out DIR to keep the results.", file=sys.stderr)
    show(text, metrics, flags.json)


def main(argv: Sequence[str] | None = None) -> int:
    return on_ranks(lambda ranks: _train(argv, ranks))
