"""The settings of DGCL. The command line's flags are generated from them."""

from dataclasses import dataclass

from gclfast.backend.choice import BACKENDS
from gclfast.backend.inputs import require_temperature
from gclfast.errors import InputError, option, require_choice
from gclfast.features.collection import SOURCES
from gclfast.features.preprocessing import (
    LEVELS,
    LEVELS_HELP,
    TEXT_MODEL_HELP,
    Preprocessing,
    require_model_name,
)
from gclfast.loss import TwoViewLoss
from gclfast.loss.terms import CONSISTENCY_TERMS, DECORRELATION_TERMS
from gclfast.models.settings import check_settings, setting
from gclfast.models.whole_graphs.augment import AUGMENTATIONS, Rates
from gclfast.models.whole_graphs.loss import Loss

POOLINGS = ("sum", "mean")
EMBEDDINGS = ("raw", "unit")
READOUTS = ("head", "blend")
BLOCKS = ("pattern", "structure", "encoder", "attribute")
_USUAL_WIDTH, _BLEND_WIDTH = 128, 512


def nearest_multiple(number: int, factors: int) -> int:
    return max((2 * number + factors) // (2 * factors), 1) * factors


@dataclass(frozen=True)
class GraphConfig:
    """The settings of a `GraphEmbedder`, whose docstring describes each.

    The fields' defaults are those of the preset "paper".

    Example:
        >>> gclfast.GraphConfig(factors=3).width
        129
    """

    factors: int = setting(
        4, "encoder", "K, the latent factors; each has its own channel", lowest=1
    )
    width: int | None = setting(
        None,
        "encoder",
        "channels of the embedding (default: the multiple of the factors nearest to 128, or 512 in "
        "the readout blend)",
        lowest=1,
    )
    layers: int = setting(4, "encoder", "GIN layers that the channels share", lowest=1)
    pooling: str = setting(
        "sum", "encoder", "pooling of a graph's nodes: {choices}", choices=POOLINGS
    )
    embedding: str = setting(
        "raw",
        "encoder",
        "raw, or unit: each factor's block has length 1, as the ELBO sees it",
        choices=EMBEDDINGS,
    )
    node_features: str = setting(
        "auto",
        "encoder",
        "{choices}; auto takes the labels and attributes given, or else the degree",
        choices=SOURCES,
    )

    temperature: float = setting(
        0.2, "loss", "temperature of the prototypes and of the contrast", check=require_temperature
    )
    elbo_weight: float = setting(
        1.0, "loss", "weight of DGCL's own objective; 0 leaves the added terms to train alone"
    )
    consistency: str = setting(
        "none", "loss", "an added term: {choices}", choices=CONSISTENCY_TERMS
    )
    decorrelation: str = setting(
        "none", "loss", "an added term: {choices}", choices=DECORRELATION_TERMS
    )
    alpha: float = setting(1.0, "loss", "weight of the consistency term")
    beta: float | None = setting(
        None, "loss", "weight of the decorrelation term; each pair of terms has its own default"
    )
    exponent: float = setting(
        1.0, "loss", "power of the distances in dc; 2 equals rv", positive=True, highest=2
    )
    factor_penalty: float = setting(
        0.0, "loss", "weight of the distance correlation between each factor and the others"
    )

    augmentations: str = setting(
        ",".join(AUGMENTATIONS), "views", "the augmentations; in each step, each graph draws one"
    )
    node_drop: float = setting(0.2, "views", "nodes: share of the nodes dropped", highest=1)
    edge_drop: float = setting(0.2, "views", "edges: chance that an edge is cut", highest=1)
    edge_add: float = setting(
        0.2, "views", "edges: random pairs joined, as a share of the edges", highest=1
    )
    feature_mask: float = setting(
        0.2, "views", "features: share of the nodes that get noise", highest=1
    )
    subgraph_share: float = setting(0.2, "views", "subgraph: share of the nodes kept", highest=1)

    epochs: int = setting(30, "training", "passes over the graphs; 0 gives the untrained encoder")
    batch_size: int = setting(128, "training", "the most graphs in a step", lowest=2)
    learning_rate: float = setting(1e-3, "training", "Adam's step size", positive=True)
    seed: int = setting(0, "training", "fixes the initial weights, the batches and every view")
    device: str = setting("auto", "training", "auto, cpu, cuda or cuda:N")
    backend: str = setting("auto", "training", "which code computes: {choices}", choices=BACKENDS)
    weight_decay: float = setting(0.0, "training", "Adam's L2 penalty on the parameters")

    readout: str = setting(
        "head",
        "blend",
        "head: DGCL's output, with a block for each factor; or blend: the principal components of "
        "pattern counts, structure histograms, mean attributes and the encoder's pooled layers",
        choices=READOUTS,
    )
    pattern_weight: float = setting(
        1.0, "blend", "in the readout blend, the weight of the Weisfeiler-Leman pattern counts"
    )
    structure_weight: float = setting(
        0.5, "blend", "in the readout blend, the weight of the histograms of degrees and walks"
    )
    encoder_weight: float = setting(
        0.5, "blend", "in the readout blend, the weight of the encoder's pooled layers"
    )
    attribute_weight: float = setting(
        2.0, "blend", "in the readout blend, the weight of the nodes' mean attributes, if any"
    )
    encoder_width: int | None = setting(
        None,
        "blend",
        "in the readout blend, the encoder's channels (default: the multiple of the factors "
        "nearest to 128)",
        lowest=1,
    )
    pattern_contrast: float = setting(
        0.0, "loss", "weight of an InfoNCE term between the encoder's output and the pattern counts"
    )
    preprocess: str = setting("tables", "encoder", LEVELS_HELP, choices=LEVELS)
    text_model: str | None = setting(None, "encoder", TEXT_MODEL_HELP, check=require_model_name)

    def __post_init__(self) -> None:
        check_settings(self)
        self._require_readout()
        blends = self.readout == "blend"
        if self.width is None:
            usual = _BLEND_WIDTH if blends else nearest_multiple(_USUAL_WIDTH, self.factors)
            object.__setattr__(self, "width", usual)
        if self.channels % self.factors:
            name = "encoder's width" if blends else "width"
            raise InputError(
                f"The {name} must be a multiple of the factors, which share it equally, but "
                f"{self.factors} does not divide {self.channels}. Use the width "
                f"{nearest_multiple(self.channels, self.factors)}, or leave it out."
            )
        for name in self.augmentation_names:
            require_choice("Each of the augmentations", name, AUGMENTATIONS)
        if self.factor_penalty and self.factors == 1:
            raise InputError(
                f"{option('factor_penalty')} pushes factors apart, so it needs at least 2 factors."
            )
        self.loss()

    def _require_readout(self) -> None:
        weights = [f"{block}_weight" for block in BLOCKS]
        if not self.blend_weights:
            raise InputError(
                f"Give a block of the blend a weight, as in {option('pattern_weight', 1)}."
            )
        other = "blend" if self.readout == "head" else "head"
        for name in (*weights, "encoder_width") if other == "blend" else ("embedding",):
            if getattr(self, name) != getattr(GraphConfig, name):
                raise InputError(
                    f"{option(name)} applies only with {option('readout', other)}. Leave it out."
                )

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing(self.preprocess, self.text_model)

    @property
    def embedding_width(self) -> int:
        """This is the width, which is never None once the settings are checked."""
        assert self.width is not None
        return self.width

    @property
    def channels(self) -> int:
        """This is the width of the encoder, which the factors share."""
        if self.readout == "head":
            return self.embedding_width
        return self.encoder_width or nearest_multiple(_USUAL_WIDTH, self.factors)

    @property
    def blend_weights(self) -> dict[str, float]:
        """These are the blocks of the blend that have a weight."""
        return {block: weight for block in BLOCKS if (weight := getattr(self, f"{block}_weight"))}

    @property
    def augmentation_names(self) -> list[str]:
        return [name.strip() for name in str(self.augmentations).split(",")]

    @property
    def rates(self) -> Rates:
        return Rates(*(getattr(self, name) for name in Rates._fields))

    def loss(self) -> Loss:
        two_view = None
        if (self.consistency, self.decorrelation) != ("none", "none"):
            two_view = TwoViewLoss(
                self.consistency,
                self.decorrelation,
                self.alpha,
                self.beta,
                exponent=self.exponent,
                temperature=self.temperature,
                backend=self.backend,
            )
        elif not self.elbo_weight:
            raise InputError(
                f"With {option('elbo_weight', 0)}, name a consistency or decorrelation term."
            )
        elif self.beta or (self.alpha, self.exponent) != (1, 1):
            raise InputError(
                "alpha, beta and exponent belong to the consistency and decorrelation terms, which "
                'DGCL leaves at "none". Name a term, or leave them out.'
            )
        return Loss(self.temperature, self.elbo_weight, two_view, self.factor_penalty)
