"""These are the public statistics. Each checks its input and picks a backend."""

from gclfast.statistics.cka import CKA
from gclfast.statistics.contrastive import info_nce, sigmoid_contrastive
from gclfast.statistics.dependence import (
    distance_correlation,
    distance_correlation_matrix,
    distance_covariance,
    hsic,
    matrix_correlation,
    partial_distance_correlation,
    rv_coefficient,
)
from gclfast.statistics.independence import independence_test
from gclfast.statistics.sigreg import sigreg
from gclfast.statistics.two_sample import energy_distance, mmd, two_sample_test
from gclfast.statistics.views import (
    barlow_twins,
    cca_ssg,
    channel_decorrelation,
    covariance,
    spectral_regularization,
    vicreg,
)

__all__ = [
    "CKA",
    "barlow_twins",
    "cca_ssg",
    "channel_decorrelation",
    "covariance",
    "distance_correlation",
    "distance_correlation_matrix",
    "distance_covariance",
    "energy_distance",
    "hsic",
    "independence_test",
    "info_nce",
    "matrix_correlation",
    "mmd",
    "partial_distance_correlation",
    "rv_coefficient",
    "sigmoid_contrastive",
    "sigreg",
    "spectral_regularization",
    "two_sample_test",
    "vicreg",
]
