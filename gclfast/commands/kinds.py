"""What the commands do differently for one graph's nodes and for a collection of graphs.

The two kinds have different flags, so the kind is decided before those are parsed.
"""

from abc import ABC, abstractmethod
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, ClassVar, Generic

import numpy as np

from gclfast.commands import answers, output, source
from gclfast.commands.flags import Parser, add_preset_flag
from gclfast.commands.launch import own_device
from gclfast.data.collection import Collection
from gclfast.data.graph import Graph
from gclfast.datasets.catalog import COLLECTIONS
from gclfast.datasets.synthetic import synthetic_sizes
from gclfast.errors import InputError, require_choice, require_number
from gclfast.evaluation.task import Data, Scoring
from gclfast.experiment.base import AnyExperiment, Model
from gclfast.experiment.graphs import GraphExperiment
from gclfast.experiment.nodes import NodeExperiment
from gclfast.graphs import factors
from gclfast.graphs import presets as graph_presets
from gclfast.graphs.config import GraphConfig
from gclfast.graphs.embedder import GraphEmbedder
from gclfast.nodes import presets as node_presets
from gclfast.nodes.config import NodeConfig
from gclfast.nodes.embedder import NodeEmbedder
from gclfast.nodes.footprint import Sizes, require_memory_to_fit
from gclfast.nodes.precision import float32_note
from gclfast.nodes.tasks import TASKS
from gclfast.runtime.ranks import Ranks
from gclfast.runtime.results import FACTORS
from gclfast.runtime.typing import Json
from gclfast.training.settings import AnyConfig


class Kind(ABC, Generic[Data, AnyConfig, Model]):
    name: ClassVar[str]  # Checkpoints store it.
    help_flags: ClassVar[str]
    training_help: ClassVar[str]
    # It ends the message about a flag that only this kind has.
    subject: ClassVar[str]
    config_type: type[AnyConfig]
    embedder_type: type[Model]
    experiment_type: type[AnyExperiment]

    @abstractmethod
    def add_flags(self, parser: Parser, training: bool) -> None:
        """Add the flags that name the data, and those that only this kind has."""

    @abstractmethod
    def scoring(self, arguments: Namespace) -> Scoring:
        """Return the scores that the flags of `train` ask for."""

    @abstractmethod
    def preset_config(self, dataset: str | None, preset: str, given: Json) -> AnyConfig: ...

    def adapted(
        self, arguments: Namespace, config: AnyConfig, ranks: Ranks
    ) -> tuple[AnyConfig, list[str]]:
        """Return the settings that this machine can follow, and a warning for each change."""
        return config, []

    @abstractmethod
    def load(self, arguments: Namespace, model: Model | None = None) -> tuple[Data, Json]:
        """Return the data to train on or to give to a model, and metrics about it."""

    def files(self, arguments: Namespace, config: AnyConfig) -> list[str]:
        """Return the files that both commands write."""
        return [*output.result_files(arguments), *answers.files_of(arguments)]

    def factors(self, model: Model, data: Data, embeddings: np.ndarray) -> np.ndarray | None:
        return None


def _loaded(given: source.Source, model: Any) -> tuple[Any, Json]:
    data = given.load(model.schema if model else None)
    described: Json = {"dataset": given.name}
    if given.dataset is None:
        described["input_notes"] = list(data.notes)
    if isinstance(data, Collection):
        described["graphs"] = len(data)
    return data, described | {"nodes": data.node_count, "edges": data.edge_count}


class Nodes(Kind[Graph, NodeConfig, NodeEmbedder]):
    name, help_flags, subject = "node", "--help", "one graph's nodes, and not to a collection"
    training_help = (
        "Train node embeddings without labels, and score them beside controls. The graph is a "
        "named data set, or your own files from --edges on. Without either, it is a generated "
        "example, whose answers and report go to the folder gclfast-example."
    )
    config_type, embedder_type, experiment_type = NodeConfig, NodeEmbedder, NodeExperiment

    def add_flags(self, parser: Parser, training: bool) -> None:
        group = source.add_flags(parser, False, training)
        if training:
            add_preset_flag(group)
            parser.add_argument_group("scores").add_argument(
                "--tasks",
                nargs="+",
                default=[],
                metavar="NAME",
                help=f"any of {', '.join(TASKS)}; links trains a second model on 90%% of the edges "
                "(default: classes if there are labels, and else the other two; links comes with "
                "its answer)",
            )
        parser.epilog = (
            "For one embedding of each graph in a collection, pass --graphs with a table of edges, "
            f"a table of SMILES or TU files, or --dataset with one of {', '.join(COLLECTIONS)}. "
            "These take other flags: see "
            f"`{parser.prog} --dataset mutag --help`."
        )

    def scoring(self, arguments: Namespace) -> Scoring:
        source.Source.from_flags(vars(arguments), False)
        for name in arguments.tasks:
            require_choice("Each of --tasks", name, TASKS)
        if arguments.tasks and arguments.no_eval:
            raise InputError("--tasks asks for a score, and --no-eval for none. Drop one.")
        return Scoring(tasks=arguments.tasks, extra_tasks=[*{"links"} & {*arguments.answers}])

    def preset_config(self, dataset: str | None, preset: str, given: Json) -> NodeConfig:
        return node_presets.preset_config(dataset, preset, given)

    def adapted(
        self, arguments: Namespace, config: NodeConfig, ranks: Ranks
    ) -> tuple[NodeConfig, list[str]]:
        config = replace(config, device=own_device(config.device, ranks))
        backend = NodeEmbedder(**asdict(config)).backend
        if note := float32_note(backend, config.precision):
            config = replace(config, precision="float32")
        if arguments.dataset == "synthetic" and arguments.nodes is not None:
            sizes = Sizes(*synthetic_sizes(arguments.nodes))
            require_memory_to_fit(sizes, config, backend, ranks.count, loaded=False)
        return config, [note] if note else []

    def load(self, arguments: Namespace, model: NodeEmbedder | None = None) -> tuple[Graph, Json]:
        return _loaded(source.Source.from_flags(vars(arguments), False), model)


class Graphs(Kind[Collection, GraphConfig, GraphEmbedder]):
    name, help_flags = "graph", "--graphs PATH --help"
    subject = "whole graphs, so it needs --graphs or a collection"
    training_help = (
        "Train embeddings of whole graphs without labels, and score them beside controls."
    )
    config_type, embedder_type, experiment_type = GraphConfig, GraphEmbedder, GraphExperiment

    def add_flags(self, parser: Parser, training: bool) -> None:
        group = source.add_flags(parser, True, training)
        if training:
            add_preset_flag(group)
            parser.add_argument_group("fine-tuning").add_argument(
                "--label-rate",
                type=float,
                nargs="+",
                default=[],
                metavar="X",
                help="also fine-tune on these shares of the labels, such as 0.01 0.1 0.2 "
                "(default: none)",
            )

    def scoring(self, arguments: Namespace) -> Scoring:
        for rate in arguments.label_rate:
            require_number("--label-rate", rate, positive=True, highest=1)
        if arguments.label_rate and arguments.no_eval:
            raise InputError("--label-rate asks for a score, and --no-eval for none. Drop one.")
        return Scoring([*dict.fromkeys(arguments.label_rate)])

    def preset_config(self, dataset: str | None, preset: str, given: Json) -> GraphConfig:
        return graph_presets.preset_config(dataset, preset, given)

    def load(
        self, arguments: Namespace, model: GraphEmbedder | None = None
    ) -> tuple[Collection, Json]:
        return _loaded(source.Source.from_flags(vars(arguments), True), model)

    def files(self, arguments: Namespace, config: GraphConfig) -> list[str]:
        return super().files(arguments, config) + ([FACTORS] if config.elbo_weight else [])

    def factors(
        self, model: GraphEmbedder, data: Collection, embeddings: np.ndarray
    ) -> np.ndarray | None:
        return factors.probabilities(model, factors.blocks(model, data, embeddings))


AnyKind = Kind[Any, Any, Any]
NODES, GRAPHS = Nodes(), Graphs()


def kind_of(command: str, words: Sequence[str] | None) -> AnyKind:
    parser = Parser(command, None, add_help=False)
    parser.add_argument("--dataset", nargs="*", type=str.lower, default=[])
    parser.add_argument("--graphs", nargs="?", const="")
    known, _ = parser.parse_known_args(words)
    named = any(name in COLLECTIONS for name in known.dataset)
    return GRAPHS if known.graphs is not None or named else NODES
