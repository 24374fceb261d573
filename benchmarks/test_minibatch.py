from functools import partial

import pytest
import torch

import gclfast
from baselines import losses
from harness import cases, measure_loss, views

BANDWIDTHS = [64.0, 256.0, 1024.0]
OURS = {
    "gaussian_hsic": partial(gclfast.hsic, kernel="gaussian", normalized=True),
    "linear_hsic": gclfast.hsic,
    "mc_dcd": gclfast.TwoViewLoss(),
    "nt_xent": partial(gclfast.info_nce, negatives="both"),
    "ranking_loss": partial(gclfast.info_nce, temperature=0.05, symmetric=False),
}
SAME_NAMES = """distance_correlation info_nce rv_coefficient matrix_correlation
    channel_decorrelation spectral_regularization energy_distance mmd barlow_twins vicreg cca_ssg
    sigmoid_contrastive"""
LOSSES = [*SAME_NAMES.split(), *OURS, "learned temperature", "three bandwidths", "supcon", "sigreg"]
ON_GPU = ["eager, TF32", "gclfast, graph", "eager, graph"]


def contenders(loss, x):
    """Return our function of two views, and the eager one."""
    if loss == "learned temperature":
        option = {"temperature": x.new_tensor(0.07, requires_grad=True)}
        return partial(gclfast.info_nce, **option), partial(losses.info_nce, **option)
    if loss == "three bandwidths":
        return partial(gclfast.mmd, bandwidth=BANDWIDTHS), partial(
            losses.mmd, bandwidths=BANDWIDTHS
        )
    if loss == "supcon":
        labels = torch.arange(len(x), device=x.device) % 10
        return partial(OURS["nt_xent"], labels=labels), partial(losses.supcon, labels=labels)
    if loss == "sigreg":
        axes = torch.randn(x.shape[1], 1024, device=x.device)
        return [
            lambda a, b, f=f: f(a + b, directions=axes) for f in (gclfast.sigreg, losses.sigreg)
        ]
    return OURS.get(loss) or getattr(gclfast, loss), getattr(losses, loss)


_seconds = {}


@cases(["gclfast", "eager"], ["compile", *ON_GPU])
@pytest.mark.parametrize("rows", [64, 128, 256, 512])
@pytest.mark.parametrize("loss", LOSSES)
def test_minibatch(benchmark, record, device, loss, rows, name):
    inputs, group = views(rows, 128, device), f"minibatch of {rows}: `{loss}`"
    seconds = measure_loss(benchmark, group, name, *contenders(loss, inputs[0]), *inputs)
    _seconds[group, device, name] = seconds
    if name == "eager" and (group, device, "gclfast") in _seconds:
        ratio = seconds / _seconds[group, device, "gclfast"]
        cell = f"{ratio:.1f}x" if ratio >= 1 else f"**{ratio:.2f}x**"
        record("minibatches", f"`{loss}`", {str(rows): cell})


@cases([], ["gclfast", "eager", *ON_GPU])
@pytest.mark.parametrize(("rows", "width"), [(1024, 512), (2048, 128)])
@pytest.mark.parametrize("loss", ["distance_correlation", "gaussian_hsic", "info_nce", "mc_dcd"])
def test_larger_minibatch(benchmark, device, loss, rows, width, name):
    group, inputs = f"larger minibatches: `{loss}`, {rows:,} x {width}", views(rows, width, device)
    measure_loss(benchmark, group, name, *contenders(loss, inputs[0]), *inputs)
