"""Studies that show trained representations."""

from dataclasses import asdict, replace

import numpy as np
import torch
from sklearn.manifold import TSNE
from sklearn.metrics import silhouette_score
from torch import Tensor

from gclfast.data.graph import Graph
from gclfast.models.nodes.config import NodeConfig
from gclfast.models.nodes.embedder import NodeEmbedder
from gclfast.models.nodes.trainer import NodeTrainer
from gclfast.reference.moments import standardize
from gclfast.studies.findings import Finding, panels
from gclfast.studies.nodes.watching import Subject, two_views, watch

_SHOWN_CHANNELS, _SHOWN_NODES, _TOY_POINTS = 48, 3000, 4000


def _correlations(trainer: NodeTrainer) -> dict[str, Tensor]:
    a, b = two_views(trainer)
    found = {}
    for name, other in (("within a view", a), ("between views", b)):
        matrix = (a.T @ other / (len(a) - 1)).abs()
        found[name] = matrix[:_SHOWN_CHANNELS, :_SHOWN_CHANNELS].double().round(decimals=3)
        pairs = max(matrix.numel() - len(matrix), 1)
        found[f"mean off the diagonal, {name}"] = (matrix.sum() - matrix.trace()) / pairs
    return found


def correlation(subject: Subject) -> Finding:
    """Show the absolute correlations between channels, with and without decorrelation."""
    numbers = {}
    figure, axes = panels(f"Correlations of the first channels on {subject.name}", 2, 3)
    for column, term in zip(axes.T, ("none", "dcd", "sr"), strict=True):
        config = subject.with_terms(subject.config.consistency, term)
        series = watch(subject.graph, config, _correlations, looks=1)
        numbers[term] = {name: values[-1] for name, values in series.items()}
        for axis, name in zip(column, ("within a view", "between views"), strict=True):
            image = axis.imshow(numbers[term][name], vmin=0, vmax=1, interpolation="nearest")
            mean = numbers[term][f"mean off the diagonal, {name}"]
            title = f"{config.consistency}-{term}, {name}\nmean off the diagonal {mean:.2f}"
            axis.set(title=title, xlabel="channel", ylabel="channel")
    figure.colorbar(image, ax=axes, label="absolute correlation", shrink=0.7)
    return Finding(figure, numbers)


def _embed(graph: Graph, config: NodeConfig) -> Tensor:
    return NodeEmbedder(**asdict(config)).fit(graph).transform(graph).cpu()


def whitening(subject: Subject) -> Finding:
    """Decorrelate a generated 2-D Gaussian by training and by ZCA. This reads no data set."""
    random = np.random.default_rng(subject.config.seed)
    points = random.normal(size=(_TOY_POINTS, 2)) * [1, 0.2] @ np.array([[1, 1], [-1, 1]]) / 2**0.5
    # Without edges, the encoder is a plain linear layer.
    graph = Graph.from_arrays(np.empty((2, 0), dtype=int), points)
    config = NodeConfig(
        "none",
        width=2,
        layers=1,
        epochs=400,
        learning_rate=0.01,
        feature_mask=0.0,
        seed=subject.config.seed,
    )
    untrained = standardize(_embed(graph, replace(config, epochs=0))).double()
    eigenvalues, vectors = torch.linalg.eigh(untrained.T @ untrained / _TOY_POINTS)
    clouds = {
        "input": torch.from_numpy(points),
        "untrained": untrained,
        "trained with dcd": _embed(graph, config),
        "trained with sr": _embed(graph, replace(config, decorrelation="sr")),
        "ZCA of untrained": untrained @ (vectors * eigenvalues.rsqrt()) @ vectors.T,
    }
    numbers = {}
    figure, (axes,) = panels(
        "Generated points, coloured by their place along the long axis", 1, 5, 2.9
    )
    for axis, (name, cloud) in zip(axes, clouds.items(), strict=True):
        z = standardize(cloud.double()).numpy()
        numbers[name] = {
            "correlation": float(np.corrcoef(z.T)[0, 1]),
            "points": z.round(3).tolist(),
        }
        axis.scatter(*z.T, c=points.sum(axis=1), s=2, cmap="Spectral")
        title = f"{name}\ncorrelation {numbers[name]['correlation']:.3f}"
        axis.set(
            title=title,
            xlabel="channel 1",
            ylabel="channel 2",
            xlim=(-4, 4),
            ylim=(-4, 4),
            aspect=1,
        )
    return Finding(figure, numbers)


def tsne(subject: Subject) -> Finding:
    """Map the embeddings. The labels only colour the points and score the silhouette."""
    graph, config = subject.graph, subject.config
    assert graph.labels is not None
    nodes = np.random.default_rng(config.seed).permutation(np.flatnonzero(graph.labels >= 0))
    nodes = nodes[:_SHOWN_NODES]
    labels = graph.labels[nodes]
    variants = {
        "untrained": replace(config, epochs=0),
        "decorrelation alone": subject.with_terms("none", config.decorrelation),
        "consistency alone": subject.with_terms(config.consistency, "none"),
        "both terms": config,
    }
    numbers: dict[str, object] = {"nodes": nodes.tolist(), "labels": labels.tolist()}
    figure, (axes,) = panels(f"t-SNE of {subject.name}, coloured by class", 1, 4)
    for axis, (name, variant) in zip(axes, variants.items(), strict=True):
        z = standardize(_embed(graph, variant)).numpy()[nodes]
        mapper = TSNE(perplexity=min(30, len(z) / 4), metric="cosine", random_state=config.seed)
        places = mapper.fit_transform(z)
        silhouette = float(silhouette_score(z, labels, metric="cosine"))
        numbers[name] = {"silhouette": silhouette, "places": places.astype(float).round(2).tolist()}
        axis.scatter(*places.T, c=labels, s=3, cmap="tab10" if labels.max() < 10 else "tab20")
        title = f"{name}\nsilhouette {silhouette:.2f}"
        axis.set(title=title, xlabel="t-SNE 1", ylabel="t-SNE 2", xticks=[], yticks=[])
    return Finding(figure, numbers)
