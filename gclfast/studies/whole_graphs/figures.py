"""DGCL's figures."""

from dataclasses import replace

import numpy as np

from gclfast.models.spectrum import spectrum_of
from gclfast.models.whole_graphs.config import GraphConfig, nearest_multiple
from gclfast.models.whole_graphs.factors import factor_correlations, mean_off_diagonal
from gclfast.runtime.typing import Json
from gclfast.studies.findings import Finding, panels
from gclfast.studies.whole_graphs.trials import GraphTrials, main_score

_SWEEPS = {
    "factors": ("factors K", (1, 2, 3, 4, 6, 8, 10)),
    "layers": ("shared layers L", (1, 2, 4, 6)),
    "width": ("width d", (32, 64, 128, 256)),
    "batch_size": ("batch size", (16, 32, 64, 128, 256)),
}


def swept_configs(config: GraphConfig) -> dict[str, list[GraphConfig]]:
    """Return each sweep's settings, with widths rounded to a multiple of the factors."""

    def changed(name: str, value: int) -> GraphConfig:
        settings: Json = {"factors": config.factors, "width": config.width, name: value}
        settings["width"] = nearest_multiple(settings["width"], settings["factors"])
        return replace(config, **settings)

    return {name: [changed(name, value) for value in sweep] for name, (_, sweep) in _SWEEPS.items()}


def sensitivity(trials: GraphTrials, dataset: str, config: GraphConfig, runs: int) -> Finding:
    """Plot the accuracy as one setting at a time leaves the preset. This chooses nothing."""

    def scores(point: GraphConfig) -> list[float]:
        seeds = range(config.seed, config.seed + runs)
        results = (trials.frozen(dataset, replace(point, seed=seed)) for seed in seeds)
        return [main_score(result) for result in results]

    numbers: Json = {"untrained": scores(replace(config, epochs=0))}
    title = f"DGCL on {dataset}: mean and standard deviation of {runs} run{'s' * (runs > 1)}"
    figure, (axes,) = panels(title, 1, len(_SWEEPS), 3.2)
    for axis in axes[1:]:
        axis.sharey(axes[0])  # Before anything is drawn, or the first panel's range would clip.
    for axis, (name, points) in zip(axes, swept_configs(config).items(), strict=True):
        numbers[name] = found = {getattr(point, name): scores(point) for point in points}
        values = np.array(list(found.values()))
        axis.errorbar(list(found), values.mean(1), values.std(1), fmt="o-", capsize=3, label="DGCL")
        control = np.mean(numbers["untrained"])
        axis.axhline(control, color="0.4", linestyle="--", label="untrained, at the preset")
        if name in ("width", "batch_size"):
            axis.set_xscale("log", base=2)
        axis.set_xticks(list(found), list(map(str, found)))
        axis.set(xlabel=_SWEEPS[name][0])
    axes[0].set(
        ylabel="accuracy (%)" if trials.collection(dataset).split is None else "ROC-AUC (%)"
    )
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return Finding(figure, numbers)


def correlation(trials: GraphTrials, dataset: str, config: GraphConfig, runs: int) -> Finding:
    """Draw heat maps of one run, by channel and by factor. This reads no labels."""
    variants = {
        "untrained": replace(config, epochs=0),
        "DGCL": config,
        "+ dcd": replace(config, decorrelation="dcd"),
        "+ factor penalty": replace(config, factor_penalty=config.factor_penalty or 1.0),
    }
    numbers: Json = {}
    figure, axes = panels(f"Correlation of the {config.factors} factors on {dataset}", 2, 4, 3.2)
    for (upper, lower), (name, variant) in zip(axes.T, variants.items(), strict=True):
        model = trials.model(dataset, variant)
        z = model.factor_embeddings(trials.collection(dataset)).cpu().numpy()
        channels = np.abs(spectrum_of(z).correlation)
        factors = factor_correlations(z, config.factors, model.backend.name)
        assert factors is not None  # The penalty has refused so few graphs.
        numbers[name] = {"factors": factors.tolist(), "channels": channels.round(3).tolist()}
        extent = (0.5, config.factors + 0.5, config.factors + 0.5, 0.5)
        images = [
            axis.imshow(matrix, vmin=0, vmax=1, extent=extent, interpolation="nearest")
            for axis, matrix in ((upper, channels), (lower, factors))
        ]
        upper.set(title=name, ylabel="channels, by factor")
        lower.set(title=f"mean off the diagonal {mean_off_diagonal(factors):.2f}", xlabel="factor")
        for axis in (upper, lower):
            axis.set(xticks=range(1, config.factors + 1), yticks=range(1, config.factors + 1))
    labels = "absolute correlation", "squared distance correlation"
    for row, image, label in zip(axes, images, labels, strict=True):
        figure.colorbar(image, ax=row, label=label, shrink=0.8)
    return Finding(figure, numbers)


FIGURES = {study.__name__: study for study in (sensitivity, correlation)}
