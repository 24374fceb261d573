"""Validation accuracy as one setting at a time moves away from the preset."""

from dataclasses import asdict

from gclfast.models.nodes.config import NodeConfig
from gclfast.models.settings import config_from
from gclfast.studies.findings import Finding, panels
from gclfast.studies.nodes.watching import Subject

_RATIOS = (0.01, 0.1, 0.35, 1.0, 5.0, 20.0)
_RATES = (0.0, 0.3, 0.6, 0.9)
_WIDTH_FACTORS = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2)


def sensitivity(subject: Subject) -> Finding:
    """Vary beta/alpha, the two augmentation rates, and the width."""
    config = subject.config

    def score(**settings: float) -> float | None:
        return subject.trials.score(
            subject.name, config_from(NodeConfig, asdict(config) | settings)
        ).validation

    widths = sorted({max(round(config.width * factor), 1) for factor in _WIDTH_FACTORS})
    by_ratio = [score(alpha=1.0, beta=ratio) for ratio in _RATIOS]
    by_rates = [[score(edge_drop=edges, feature_mask=mask) for mask in _RATES] for edges in _RATES]
    by_width = [score(width=width) for width in widths]

    title = f"Validation accuracy of {config.consistency}-{config.decorrelation} on {subject.name}"
    figure, ((ratios, rates, sizes),) = panels(title, 1, 3, 4.2)
    ratios.semilogx(_RATIOS, by_ratio, "o-")
    ratios.set(xlabel="beta / alpha", ylabel="accuracy (%)")
    figure.colorbar(rates.imshow(by_rates, origin="lower", cmap="Blues"), label="accuracy (%)")
    for row, scores in enumerate(by_rates):
        for column, value in enumerate(scores):
            box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
            rates.text(column, row, f"{value:.1f}", ha="center", va="center", bbox=box)
    rates.set(xlabel="feature mask", ylabel="edge drop")
    rates.set_xticks(range(len(_RATES)), _RATES)
    rates.set_yticks(range(len(_RATES)), _RATES)
    sizes.semilogx(widths, by_width, "o-", base=2)
    sizes.set(xlabel="width", ylabel="accuracy (%)")
    numbers = {
        "ratio": dict(zip(_RATIOS, by_ratio, strict=True)),
        "rates": {"values": _RATES, "by edge drop, then feature mask": by_rates},
        "width": dict(zip(widths, by_width, strict=True)),
    }
    return Finding(figure, numbers)
