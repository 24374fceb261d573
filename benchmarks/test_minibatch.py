from functools import partial

import pytest

import gclfast
from baselines import losses
from harness import measure_loss, views

LOSSES = {
    "distance_correlation": gclfast.distance_correlation,
    "gaussian_hsic": partial(gclfast.hsic, kernel="gaussian", normalized=True),
    "info_nce": gclfast.info_nce,
    "rv_coefficient": gclfast.rv_coefficient,
    "linear_hsic": gclfast.hsic,
    "matrix_correlation": gclfast.matrix_correlation,
    "channel_decorrelation": gclfast.channel_decorrelation,
    "spectral_regularization": gclfast.spectral_regularization,
    "mc_dcd": gclfast.TwoViewLoss(),
}


@pytest.mark.parametrize("name", ["gclfast", "eager"])
@pytest.mark.parametrize("loss", LOSSES)
def test_minibatch(benchmark, device, loss, name):
    contenders = {"gclfast": LOSSES[loss], "eager": getattr(losses, loss)}
    measure_loss(benchmark, f"minibatch: `{loss}`", name, contenders, *views(256, 128, device))
