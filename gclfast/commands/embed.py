"""Embed a graph's nodes, or the graphs of a collection, with a saved model, without training.

The features are found and scaled as in training, and the columns chosen then are used again.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gclfast.backend.choice import BACKENDS
from gclfast.commands import output, source
from gclfast.commands.errors import exit_status
from gclfast.commands.flags import Parser, names_whole_graphs
from gclfast.commands.output import Output
from gclfast.commands.source import Source
from gclfast.data.collection import Collection
from gclfast.data.graph import Graph
from gclfast.data.items import Items
from gclfast.errors import InputError
from gclfast.models.embedder import AnyEmbedder
from gclfast.models.nodes.embedder import NodeEmbedder
from gclfast.models.whole_graphs.embedder import GraphEmbedder
from gclfast.pipeline.exports import require_room
from gclfast.pipeline.job import applied
from gclfast.pipeline.request import Request
from gclfast.pipeline.result import result_files
from gclfast.runtime.progress import progress
from gclfast.runtime.results import DESCRIPTION

_NODE_EXAMPLES = {
    "Embed a graph with the model that `gclfast train --out run` saved.": (
        "--model run --edges edges.csv --features nodes.csv --out new"
    ),
    "Also list the five most similar nodes of each node.": (
        "--model run --edges edges.csv --features nodes.csv --answers similar --top 5 --out new"
    ),
    "List the flags for a model of whole graphs.": "--graphs PATH --help",
}
_GRAPH_EXAMPLES = {
    "Embed new graphs with the model that `gclfast train --out run` saved.": (
        "--model run --graphs molecules.csv --out new"
    ),
    "Also predict their labels, if the model was trained with `--answers labels`.": (
        "--model run --graphs molecules.csv --answers labels --out new"
    ),
}


def parser(whole_graphs: bool) -> Parser:
    parser = Parser("embed", __doc__, "--graphs PATH --help" if whole_graphs else "--help")
    parser.examples = _GRAPH_EXAMPLES if whole_graphs else _NODE_EXAMPLES
    group = parser.add_argument_group("the model and the results")
    group.add_argument(
        "--model", type=Path, required=True, metavar="DIR", help="the folder from `train --out`"
    )
    group.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="write the embeddings here"
    )
    group.add_argument(
        "--device", default="auto", metavar="NAME", help="auto, cpu, cuda or cuda:N (default: auto)"
    )
    group.add_argument(
        "--backend", default="auto", metavar="NAME", help=", ".join(BACKENDS) + " (default: auto)"
    )
    output.add_flags(parser, group)
    source.add_flags(parser, whole_graphs, training=False)
    return parser


def _data(given: Source, model: AnyEmbedder) -> Graph | Collection:
    with progress("reading"):
        data = given.load(model.schema)
    if model.predictor is None or given.names_labels:
        return data
    # Labels that merely come with the data, as in TU files, do not displace the predictor.
    return replace(data, labels=None, class_names=None, targets=None, split=None)


def _embed(words: Sequence[str] | None) -> None:
    whole_graphs = names_whole_graphs("embed", words)
    flags = parser(whole_graphs).flags(words)
    embedder = GraphEmbedder if whole_graphs else NodeEmbedder
    model = embedder.load(flags["model"], device=flags["device"], backend=flags["backend"])
    request = Request(model.noun, [], flags["answers"], options=output.answer_options(flags))
    given = Source.from_flags(flags, whole_graphs)
    out = Output.from_flags(flags, given.inputs)
    assert out is not None
    path = out.folder.path
    out.folder.require_room(result_files(model, request, out.formats))
    if (path / DESCRIPTION).exists():
        raise InputError(
            f"{path} holds a model, with its own embeddings and metrics. Choose another --out."
        )
    if given.labels is not None and "labels" not in request.answers:
        raise InputError("embed reads --labels only for --answers labels. Pass that too.")

    data, width = _data(given, model), model.config.embedding_width
    require_room(path, Items.of(data).ids, width, out.formats)
    result = applied(model, data, request, given.name, str(flags["model"]))
    metrics = result.write(out.folder, out.formats)
    out.mention_earlier()
    written = f"Wrote {len(result.values):,} embeddings of width {width:,} to {path}"
    output.show(f"{written}\n{result.summary()}".strip(), metrics, flags["json"])


def main(argv: Sequence[str] | None = None) -> int:
    return exit_status(lambda: _embed(argv))
