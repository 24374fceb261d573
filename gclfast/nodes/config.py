"""The settings of node training. The command line's flags are generated from them."""

from dataclasses import dataclass, field, fields
from typing import Any

from gclfast.backend import BACKENDS
from gclfast.errors import InputError, require_choice, require_integer, require_number
from gclfast.loss import CONSISTENCY_TERMS, DECORRELATION_TERMS, TwoViewLoss

FEATURE_SCALINGS = ("none", "standardize")
READOUTS = ("output", "output+own", "output+hidden", "output+hidden+own")


def _setting(default: Any, group: str, description: str) -> Any:
    return field(default=default, metadata={"group": group, "help": description})


@dataclass(frozen=True)
class NodeConfig:
    consistency: str = _setting("mc", "loss", ", ".join(CONSISTENCY_TERMS))
    decorrelation: str = _setting("dcd", "loss", ", ".join(DECORRELATION_TERMS))
    alpha: float = _setting(1.0, "loss", "weight of the consistency term")
    beta: float | None = _setting(
        None, "loss", "weight of the decorrelation term; each pair of terms has its own default"
    )
    exponent: float = _setting(1.0, "loss", "power of the distances in dc; 2 equals rv")
    subset: int | None = _setting(
        None, "loss", "nodes that a pairwise term samples each epoch; 0 or none given means all"
    )
    temperature: float = _setting(0.5, "loss", "of infonce")

    width: int = _setting(512, "encoder", "channels of each layer")
    layers: int = _setting(2, "encoder", "graph convolutions")
    feature_scaling: str = _setting("none", "encoder", ", ".join(FEATURE_SCALINGS))
    readout: str = _setting(
        "output",
        "encoder",
        f"{', '.join(READOUTS)}: the blocks of the embedding, where `own` is the first layer "
        "before propagation",
    )

    epochs: int = _setting(50, "training", "0 gives the untrained encoder")
    learning_rate: float = _setting(1e-3, "training", "Adam's step size")
    edge_drop: float = _setting(0.4, "training", "share of the edges that a view drops")
    feature_mask: float = _setting(0.1, "training", "share of the features that a view zeroes")
    seed: int = _setting(0, "training", "fixes the initial weights and every view")
    device: str = _setting("auto", "training", "auto, cpu, cuda or cuda:N")
    backend: str = _setting("auto", "training", ", ".join(BACKENDS))

    def __post_init__(self) -> None:
        if self.subset != 0 and self.subset is not None:
            require_integer("subset (0 for all nodes)", self.subset, 2)
        self.loss()
        require_choice("feature_scaling", self.feature_scaling, FEATURE_SCALINGS)
        require_choice("readout", self.readout, READOUTS)
        for name, lowest in (("width", 1), ("layers", 1), ("epochs", 0), ("seed", 0)):
            require_integer(name, getattr(self, name), lowest)
        require_number("learning_rate", self.learning_rate, positive=True)
        require_number("edge_drop", self.edge_drop, highest=1)
        require_number("feature_mask", self.feature_mask, highest=1)
        if self.feature_mask == 1:
            raise InputError("feature_mask must be below 1: at 1, a view has no features left.")

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> "NodeConfig":
        names = [setting.name for setting in fields(cls)]
        for name in settings:
            require_choice("A setting", name, names)
        return cls(**settings)

    def loss(self) -> TwoViewLoss:
        return TwoViewLoss(
            self.consistency,
            self.decorrelation,
            self.alpha,
            self.beta,
            exponent=self.exponent,
            subset=self.subset or None,
            temperature=self.temperature,
            backend=self.backend,
        )
