"""The settings of node training. The command line's flags are generated from them."""

from dataclasses import dataclass

from gclfast.backend.choice import BACKENDS
from gclfast.backend.inputs import require_temperature
from gclfast.errors import InputError, option, require_integer
from gclfast.features.preprocessing import (
    LEVELS,
    LEVELS_HELP,
    TEXT_MODEL_HELP,
    Preprocessing,
    require_model_name,
)
from gclfast.loss import TwoViewLoss
from gclfast.loss.named import NAMED_LOSSES, NamedLoss
from gclfast.loss.terms import CONSISTENCY_TERMS, DECORRELATION_TERMS
from gclfast.models.settings import check_settings, setting

FEATURE_SCALINGS = ("none", "standardize", "unit-rows")
PRECISIONS = ("float32", "bf16")
READOUTS = ("output", "output+own", "output+hidden", "output+hidden+own", "blend")
# Any graph has the first five blocks of the blend.
BLOCKS = ("trained", "smoothed", "own", "kernel", "hop", "relation", "structure")
RELATIONS = ("merge", "separate")


def _require_sample(name: str, nodes: int) -> None:
    if nodes != 0:
        require_integer(f"{name} (0 for all nodes)", nodes, 2)


@dataclass(frozen=True)
class NodeConfig:
    """The settings of a `NodeEmbedder`, which `help(gclfast.NodeEmbedder)` lists.

    The fields' defaults are those of the preset "paper".

    Example:
        >>> gclfast.NodeEmbedder(preset="paper", width=64).config == gclfast.NodeConfig(width=64)
        True
    """

    consistency: str = setting(
        "mc", "loss", "the term that makes the views agree: {choices}", choices=CONSISTENCY_TERMS
    )
    decorrelation: str = setting(
        "dcd",
        "loss",
        "the term that keeps the channels apart: {choices}",
        choices=DECORRELATION_TERMS,
    )
    alpha: float = setting(1.0, "loss", "weight of the consistency term")
    beta: float | None = setting(
        None, "loss", "weight of the decorrelation term; each pair of terms has its own default"
    )
    exponent: float = setting(
        1.0, "loss", "power of the distances in dc; 2 equals rv", positive=True, highest=2
    )
    subset: int | None = setting(
        None,
        "loss",
        "nodes that a pairwise term samples each epoch; 0 or none given means all",
        check=_require_sample,
    )
    temperature: float = setting(
        0.5, "loss", "temperature of infonce and grace", check=require_temperature
    )

    width: int = setting(512, "encoder", "channels of each layer", lowest=1)
    layers: int = setting(2, "encoder", "number of graph convolutions", lowest=1)
    feature_scaling: str = setting(
        "none", "encoder", "how the input features are scaled: {choices}", choices=FEATURE_SCALINGS
    )
    readout: str = setting(
        "output",
        "encoder",
        "{choices}: the blocks of the embedding, where `own` is the first layer "
        "before propagation, and `blend` mixes several blocks into `width` columns",
        choices=READOUTS,
    )

    epochs: int = setting(50, "training", "steps on the whole graph; 0 gives the untrained encoder")
    learning_rate: float = setting(1e-3, "training", "Adam's step size", positive=True)
    edge_drop: float = setting(0.4, "training", "share of the edges that a view drops", highest=1)
    feature_mask: float = setting(
        0.1, "training", "share of the features that a view zeroes", highest=1
    )
    seed: int = setting(0, "training", "fixes the initial weights and every view")
    precision: str = setting(
        "float32",
        "training",
        "float32, or bf16: bfloat16 products and activations, with float32 sums",
        choices=PRECISIONS,
    )
    device: str = setting("auto", "training", "auto, cpu, cuda or cuda:N")
    backend: str = setting(
        "auto", "training", "{choices}; torch trains without the native kernels", choices=BACKENDS
    )
    batch_nodes: int | None = setting(
        None,
        "training",
        "nodes that the whole loss samples each epoch; 0 means all",
        check=_require_sample,
    )

    trained_weight: float = setting(
        1.0, "blend", "in the readout blend, the weight of the encoder's output, smoothed"
    )
    smoothed_weight: float = setting(
        0.7, "blend", "in the readout blend, the weight of the features' components, smoothed"
    )
    own_weight: float = setting(
        0.5, "blend", "in the readout blend, the weight of each node's own components"
    )
    kernel_weight: float = setting(
        0.7, "blend", "in the readout blend, the weight of the similarities to landmark nodes"
    )

    # The method `loss` has the name that this setting has as a keyword and as a flag.
    loss_name: str | None = setting(
        None, "loss", "{choices}: a published loss, in place of the two terms", choices=NAMED_LOSSES
    )
    weight_decay: float = setting(0.0, "training", "Adam's L2 penalty on the parameters")
    preprocess: str = setting("tables", "encoder", LEVELS_HELP, choices=LEVELS)
    text_model: str | None = setting(None, "encoder", TEXT_MODEL_HELP, check=require_model_name)
    relations: str = setting(
        "merge",
        "encoder",
        "merge: all edges are alike; separate: tell direction, relations and types apart, and "
        "make the views of different relations",
        choices=RELATIONS,
    )
    hop_weight: float = setting(
        0.6, "blend", "in the readout blend, the weight of the separate hops and the degrees"
    )
    relation_weight: float = setting(
        0.5, "blend", "in the readout blend, the weight of the neighbours by direction and relation"
    )
    structure_weight: float = setting(
        1.0, "blend", "in the readout blend, the weight of the signals for types without features"
    )

    def __post_init__(self) -> None:
        check_settings(self)
        if not self.blend_weights.keys() & BLOCKS[:5]:
            raise InputError(
                f"Give a block of the blend a weight, as in {option('own_weight', 1)}."
            )
        if self.loss_name is not None:
            self.require_no_terms(option("loss", self.loss_name))
        self.loss()
        if self.feature_mask == 1:
            raise InputError(
                f"{option('feature_mask')} must be below 1, or a view has no features left."
            )

    @property
    def blend_weights(self) -> dict[str, float]:
        """A weight of 0 leaves its block out."""
        return {block: weight for block in BLOCKS if (weight := getattr(self, f"{block}_weight"))}

    @property
    def readout_blocks(self) -> int:
        """The embedding has this many times `width` columns."""
        return 1 + ("own" in self.readout) + ("hidden" in self.readout) * (self.layers - 1)

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing(self.preprocess, self.text_model, self.relations == "separate")

    @property
    def embedding_width(self) -> int:
        return self.width * self.readout_blocks

    @property
    def method(self) -> str:
        return self.loss_name or f"{self.consistency}-{self.decorrelation}"

    def require_no_terms(self, replacement: str) -> None:
        for name in ("consistency", "decorrelation"):
            if (term := getattr(self, name)) != getattr(NodeConfig, name):
                raise InputError(
                    f"{replacement} replaces both terms, so {option(name, term)} would have no "
                    "effect. Leave one of them out."
                )

    def loss(self) -> TwoViewLoss | NamedLoss:
        terms = TwoViewLoss(
            self.consistency,
            self.decorrelation,
            self.alpha,
            self.beta,
            exponent=self.exponent,
            subset=self.subset or None,
            temperature=self.temperature,
            backend=self.backend,
        )
        if self.loss_name is None:
            return terms
        beta = NAMED_LOSSES[self.loss_name].published_beta if self.beta is None else terms.beta
        return NamedLoss(self.loss_name, terms.alpha, beta, terms.temperature, terms.subset)
