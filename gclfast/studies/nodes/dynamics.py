"""Studies of how the representations change through training."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gclfast import statistics
from gclfast.models.nodes.trainer import NodeTrainer
from gclfast.runtime.counter_rng import sample
from gclfast.studies.findings import Finding, panels
from gclfast.studies.nodes.watching import Subject, two_views, watch, whole_output

_INDICATOR_ROWS = 1024
_DECORRELATIONS = ("none", "dcd", "sr")


def _indicators(trainer: NodeTrainer) -> dict[str, Tensor]:
    a, b = two_views(trainer)
    rows = sample(0, len(a), _INDICATOR_ROWS, a.device)
    a, b = a[rows], b[rows]
    u, v = functional.normalize(a), functional.normalize(b)
    return {
        "dc": statistics.distance_correlation(a, b, squared=True),
        "rv": statistics.rv_coefficient(a, b),
        "hsic-gaussian": statistics.hsic(a, b, kernel="gaussian", normalized=True),
        "mc": statistics.matrix_correlation(a, b),
        "infonce": statistics.info_nce(a, b),
        # Wang and Isola (2020) define these two on rows of length 1.
        "alignment": (u - v).square().sum(1).mean(),
        "uniformity": torch.pdist(u).square().mul(-2).exp().mean().log(),
    }


def indicators(subject: Subject) -> Finding:
    """Plot every indicator through training, while one of them is optimised."""
    numbers = {
        term: watch(
            subject.graph, subject.with_terms(term, subject.config.decorrelation), _indicators
        )
        for term in ("dc", "rv", "hsic-gaussian", "mc", "infonce")
    }
    figure, axes = panels(f"Indicators between two views of {subject.name}", 2, 4)
    for axis, name in zip(axes.flat, list(numbers["mc"])[1:], strict=False):
        for term, series in numbers.items():
            axis.plot(series["epoch"], series[name], "-" if term == name else "--", label=term)
        better = "lower" if name in ("infonce", "alignment", "uniformity") else "higher"
        axis.set(xlabel="epoch", ylabel=f"{name} ({better} is better)")
    axes.flat[-1].axis("off")
    handles = axes.flat[0].get_legend_handles_labels()
    axes.flat[-1].legend(*handles, title="optimised term\n(solid in its own panel)", loc="center")
    return Finding(figure, numbers)


def _spectrum(trainer: NodeTrainer) -> dict[str, Tensor]:
    z = whole_output(trainer).double()
    eigenvalues = torch.linalg.eigvalsh(z.T @ z / len(z)).flip(0).clamp_min(1e-12)
    return {
        "dcd": statistics.channel_decorrelation(z),
        "sr": statistics.spectral_regularization(z),
        # This is the entropy of a Gaussian with this covariance, in nats for each channel.
        "entropy": (2 * np.pi * np.e * eigenvalues).log().mean() / 2,
        "eigenvalues": eigenvalues,
    }


def spectrum(subject: Subject) -> Finding:
    """Plot DCD, SR, the entropy and the eigenvalues, under each decorrelation term."""
    consistency = subject.config.consistency
    numbers = {
        term: watch(subject.graph, subject.with_terms(consistency, term), _spectrum)
        for term in _DECORRELATIONS
    }
    figure, (top, bottom) = panels(f"The spectrum of the embedding of {subject.name}", 2, 3)
    for axis, name in zip(top, ("dcd", "sr", "entropy"), strict=True):
        for term, series in numbers.items():
            axis.plot(series["epoch"], series[name], label=f"{consistency}-{term}")
        axis.set(
            xlabel="epoch", ylabel="nats per channel" if name == "entropy" else "value", title=name
        )
    top[0].legend()
    for axis, (term, series) in zip(bottom, numbers.items(), strict=True):
        for look in sorted({0, len(series["epoch"]) // 4, len(series["epoch"]) - 1}):
            values = series["eigenvalues"][look]
            axis.loglog(range(1, len(values) + 1), values, label=f"epoch {series['epoch'][look]}")
        axis.set(xlabel="rank", ylabel="eigenvalue", title=f"{consistency}-{term}")
        axis.sharey(bottom[0])
    bottom[0].legend()
    return Finding(figure, numbers)


def smoothness(subject: Subject) -> Finding:
    """Plot the mean squared difference between neighbours, on standardised channels."""
    adjacency = subject.graph.adjacency
    degrees = adjacency.sum(axis=1)[:, None]

    def measure(trainer: NodeTrainer) -> dict[str, float]:
        z = whole_output(trainer).cpu().double().numpy()
        total = 2 * np.vdot(z, degrees * z - adjacency @ z)
        return {"roughness": float(total / (adjacency.nnz * z.shape[1]))}

    numbers = {}
    figure, (axes,) = panels(f"Smoothness over the edges of {subject.name}", 1, 2, 4.5)
    for axis, consistency in zip(axes, ("mc", "dc"), strict=True):
        for term in _DECORRELATIONS:
            name = f"{consistency}-{term}"
            numbers[name] = watch(subject.graph, subject.with_terms(consistency, term), measure)
            axis.plot(numbers[name]["epoch"], numbers[name]["roughness"], label=name)
        axis.set(xlabel="epoch", ylabel="ω (lower is smoother)")
        axis.legend()
    return Finding(figure, numbers)
