"""The report's pictures, as PNG bytes.

No text of the user's is drawn here. The page sets the map and its legend, so a label is never
read as TeX and is not limited to the glyphs of matplotlib's fonts.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from matplotlib import style, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gclfast.models.spectrum import Spectrum

_LINE = "#2a6fb0"


@contextmanager
def _axes(picture: io.BytesIO, width: float = 3.8, height: float = 3.1) -> Iterator[Axes]:
    with style.context("default"):  # This overrides the user's matplotlibrc.
        figure = Figure((width, height), dpi=144, layout="constrained")
        axes = figure.subplots()
        axes.spines[["top", "right"]].set_visible(False)
        yield axes
        figure.savefig(picture, format="png", metadata={"Software": None})


def loss_plot(curves: list[list[float]], first_seed: int) -> bytes:
    picture = io.BytesIO()
    with _axes(picture) as axes:
        for seed, curve in enumerate(curves, first_seed):
            marker = "." if len(curve) < 20 else None
            axes.plot(range(1, len(curve) + 1), curve, marker=marker, label=f"seed {seed}")
        axes.set(xlabel="epoch", ylabel="loss")
        axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
        if 1 < len(curves) <= 10:
            axes.legend(frameon=False)
    return picture.getvalue()


def spectrum_plot(spectrum: Spectrum) -> bytes:
    picture = io.BytesIO()
    with _axes(picture) as axes:
        shares = spectrum.variances[spectrum.variances > 0] / (spectrum.variances.sum() or 1)
        axes.plot(range(1, len(shares) + 1), shares, ".-" if len(shares) < 70 else "-", color=_LINE)
        rank = spectrum.effective_rank
        axes.axvline(rank, color="0.4", linestyle="--", label=f"effective rank {rank:.1f}")
        axes.set(xlabel="principal axis", ylabel="share of the variance")
        axes.set(xlim=(0, len(spectrum.variances) + 1), yscale="log" if len(shares) else "linear")
        axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
        axes.legend(frameon=False, loc="upper right")
    return picture.getvalue()


def correlation_plot(correlation: np.ndarray) -> bytes:
    picture = io.BytesIO()
    with _axes(picture) as axes:
        image = axes.imshow(correlation, cmap="RdBu_r", vmin=-1, vmax=1, interpolation="nearest")
        axes.figure.colorbar(image, ax=axes, label="correlation")
        axes.set(xlabel="channel", ylabel="channel")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(ticker.MaxNLocator(5, integer=True))
    return picture.getvalue()
