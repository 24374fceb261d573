"""Projects embeddings onto the two axes of a map."""

import numpy as np

MAP_ROWS = 1500
_MAP_DIMENSIONS, _MAP_STEPS = 50, 500


def _unit_rows(rows: np.ndarray, mean: np.ndarray) -> np.ndarray:
    centered = rows - mean
    return centered / np.maximum(np.linalg.norm(centered, axis=1, keepdims=True), 1e-300)


def map_points(rows: np.ndarray) -> tuple[np.ndarray, str]:
    """Return two coordinates for each row, and the method's name."""
    unit = _unit_rows(rows, rows.mean(0, dtype=np.float64))
    left, values, _ = np.linalg.svd(unit - unit.mean(0), full_matrices=False)
    components = np.pad((left * values)[:, :_MAP_DIMENSIONS], ((0, 0), (0, 2)))
    # t-SNE needs neighbourhoods, which few or mostly equal points do not have.
    if len(np.unique(components.round(4), axis=0)) < 50:
        return components[:, :2], "PCA"
    from sklearn.manifold import TSNE

    steps = "max_iter" if "max_iter" in TSNE().get_params() else "n_iter"  # Version 1.5 renamed it.
    method = TSNE(
        perplexity=min(30, len(rows) / 5), angle=0.8, random_state=0, **{steps: _MAP_STEPS}
    )
    return method.fit_transform(components), "t-SNE"
