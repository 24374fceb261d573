"""The statistics on pandas objects, on masked arrays, and on inputs that change after the call."""

import math
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import gclfast
from gclfast.errors import InputError
from support.compare import evaluate
from support.inputs import dependent, noise

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
X, Y = (z.numpy() for z in dependent(30, 3, 3))
FUNCTIONS = [
    *(gclfast.channel_decorrelation, gclfast.distance_correlation, gclfast.distance_covariance),
    *(gclfast.hsic, gclfast.info_nce, gclfast.matrix_correlation, gclfast.rv_coefficient),
    *(gclfast.spectral_regularization, gclfast.TwoViewLoss(), gclfast.TwoViewLoss("dc", "sr")),
]
each_backend = pytest.mark.parametrize("backend", ["native", "torch"])


def gradient(call, x, change=lambda: None):
    x = x.clone().requires_grad_()
    value = call(x)
    change()
    return torch.autograd.grad(value, x)[0]


@pytest.mark.parametrize("function", FUNCTIONS)
@settings(max_examples=10)
@given(st.integers(5, 60), st.integers(2, 12), st.booleans())
def test_an_array_changed_before_backward_makes_no_difference(function, rows, width, leads):
    x, y = dependent(rows, width, width)
    y = y.numpy()

    def call(x):
        return function(y, x) if leads else function(x, y)

    expected = gradient(call, x)
    assert torch.equal(gradient(call, x, lambda: np.square(y, out=y)), expected)


@each_backend
def test_a_mask_changed_before_backward_makes_no_difference(backend):
    mask = noise(3, 3).abs().numpy()

    def call(x):
        return gclfast.channel_decorrelation(x, mask=mask, backend=backend)

    expected = gradient(call, torch.tensor(X))
    assert torch.equal(gradient(call, torch.tensor(X), lambda: mask[0].fill(9)), expected)


@each_backend
@pytest.mark.parametrize("decorrelation", ["none", "dcd"])
def test_rows_changed_before_backward_make_no_difference(backend, decorrelation):
    rows, loss = torch.arange(10), gclfast.TwoViewLoss("dc", decorrelation, backend=backend)

    def call(x):
        return loss(x, torch.tensor(Y), rows=rows)

    expected = gradient(call, torch.tensor(X))
    assert torch.equal(gradient(call, torch.tensor(X), lambda: rows.add_(15)), expected)


MIXED = pd.DataFrame({"real": X[:, 0], "flag": X[:, 1] > 0, "count": (4 * X[:, 2]).astype(int)})


@pytest.mark.parametrize(
    "frame",
    [
        MIXED,
        pd.get_dummies(MIXED, columns=["count"]),
        MIXED.convert_dtypes(),
        MIXED.convert_dtypes(dtype_backend="pyarrow"),
        MIXED.astype(object),
        MIXED.astype({"count": "category"}),
        MIXED.convert_dtypes()["flag"],
    ],
)
def test_mixed_and_nullable_columns_are_read(frame):
    expected = gclfast.distance_correlation(frame.astype(float).to_numpy(), Y)
    assert gclfast.distance_correlation(frame, Y) == expected


@pytest.mark.parametrize("column", MIXED)
def test_a_missing_value_in_a_nullable_column_is_nan(column):
    frame = MIXED.convert_dtypes()
    frame.loc[3, column] = pd.NA
    assert math.isnan(gclfast.rv_coefficient(frame, Y))


@pytest.mark.parametrize("values", ["1.5", pd.Timestamp(0), 1j])
def test_a_column_of_something_else_is_named(values):
    with pytest.raises(InputError, match="hsic: y: the column 'odd' must hold real numbers"):
        gclfast.hsic(X, MIXED.assign(odd=values))


@pytest.mark.parametrize("holder", [np.ma.array, list])
def test_masked_entries_are_refused(holder):
    with pytest.raises(InputError, match="x has masked entries"):
        gclfast.hsic(holder(np.ma.masked_greater(X, 1)), Y)
    assert gclfast.hsic(holder(np.ma.masked_greater(X, 99)), Y) == gclfast.hsic(X, Y)


def test_a_masked_tensor_is_refused():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Masked tensors announce that they are a prototype.
        x = torch.masked.masked_tensor(torch.tensor(X), torch.tensor(X < 1))
    with pytest.raises(InputError, match="x is a masked tensor"):
        gclfast.hsic(x, Y)


def cka(x, y):
    found = gclfast.CKA()
    found.update([x, y], [y])
    return found.compute().numpy()


def shuffled(values, seed=0):
    return values.sample(frac=1, random_state=seed)


LOSSES = [gclfast.barlow_twins, gclfast.vicreg, gclfast.cca_ssg]
OF_ROWS = [*FUNCTIONS, *LOSSES, gclfast.covariance, gclfast.distance_correlation_matrix, cka]
OF_ROWS.append(partial(gclfast.independence_test, permutations=19, seed=0))
LEFT, RIGHT = (pd.DataFrame(z, columns=[*"abc"]) for z in (X, Y))


@pytest.mark.parametrize("function", OF_ROWS)
def test_rows_are_paired_by_label(function):
    np.testing.assert_array_equal(function(LEFT, shuffled(RIGHT)), function(X, Y))
    found = function(LEFT["a"], shuffled(RIGHT["a"]))
    np.testing.assert_array_equal(found, function(X[:, 0], Y[:, 0]))


@pytest.mark.parametrize(
    "labels",
    [
        pd.date_range("2020", periods=30),
        pd.MultiIndex.from_product([[*"abc"], range(10)]),
        pd.CategoricalIndex(map(str, range(30))),
        pd.Index([math.nan, *range(29)]),
    ],
)
def test_labels_of_any_type_are_paired(labels):
    x, y = LEFT.set_axis(labels), shuffled(RIGHT.set_axis(labels))
    assert gclfast.hsic(x, y) == gclfast.hsic(X, Y)


@pytest.mark.parametrize("x", [X, torch.tensor(X), LEFT], ids=["array", "tensor", "frame"])
def test_a_third_input_follows_the_first_pandas_object(x):
    third = pd.Series(np.arange(30.0))
    y = shuffled(RIGHT, 1) if x is LEFT else RIGHT
    for function in (gclfast.distance_correlation, gclfast.hsic):
        assert function(x, y, weights=shuffled(third)) == function(X, Y, weights=third.to_numpy())
    expected = gclfast.partial_distance_correlation(X, Y, third.to_numpy())
    assert gclfast.partial_distance_correlation(x, y, shuffled(third)) == expected
    assert gclfast.partial_distance_correlation(LEFT, Y, shuffled(third)) == expected


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        (LEFT[:-1], RIGHT[1:], "only y has 29"),
        (LEFT.set_axis([0, 1] * 15), RIGHT.set_axis([1, 0] * 15), "repeated"),
        (LEFT, RIGHT.set_axis([*"bad"], axis=1), "y.columns and x.columns .* only y has 'd'"),
    ],
)
def test_labels_that_cannot_be_paired_are_refused(x, y, cause):
    with pytest.raises(InputError, match=cause + r".*y\.to_numpy\(\)"):
        gclfast.matrix_correlation(x, y)


def test_equal_and_unrelated_labels_keep_the_positions():
    repeated, expected = [0, 1] * 15, gclfast.matrix_correlation(X, Y)
    assert gclfast.matrix_correlation(LEFT.set_axis(repeated), RIGHT.set_axis(repeated)) == expected
    assert gclfast.matrix_correlation(LEFT, pd.DataFrame(Y, range(60, 30, -1))) == expected


@pytest.mark.parametrize(
    "function",
    [*LOSSES, gclfast.matrix_correlation, gclfast.info_nce, gclfast.energy_distance, gclfast.mmd],
)
def test_channels_are_paired_by_label(function):
    assert function(LEFT, RIGHT[[*"cab"]]) == function(X, Y)


def test_labels_are_ignored_along_an_axis_that_is_not_paired():
    assert gclfast.energy_distance(LEFT[:-1], RIGHT[1:]) == gclfast.energy_distance(X[:-1], Y[1:])
    assert (gclfast.covariance(LEFT, RIGHT[[*"cba"]]) == gclfast.covariance(X, Y[:, ::-1])).all()


def test_a_mask_follows_the_channels():
    mask = pd.DataFrame(noise(3, 3).abs().numpy(), [*"abc"], [*"abc"])
    found = gclfast.channel_decorrelation(LEFT, RIGHT, mask=mask.loc[[*"bca"], [*"cab"]])
    assert found == gclfast.channel_decorrelation(X, Y, mask=mask.to_numpy())


@pytest.mark.parametrize("kind", [np.float16, np.float32, np.float64, np.uint8, np.int64])
@pytest.mark.parametrize(
    "call",
    [
        lambda x, y, k: gclfast.distance_correlation(x, y, exponent=k),
        lambda x, y, k: gclfast.hsic(x, y, kernel="gaussian", bandwidth=(k, k)),
        lambda x, y, k: gclfast.mmd(x, y, bandwidth=k),
        lambda x, y, k: gclfast.info_nce(x, y, temperature=k),
        lambda x, y, k: gclfast.barlow_twins(x, y, off_diagonal=k),
        lambda x, y, k: gclfast.vicreg(x, y, invariance=k, variance=k, covariance=k),
        lambda x, y, k: gclfast.cca_ssg(x, y, decorrelation=k),
        lambda x, y, k: gclfast.TwoViewLoss("infonce", "sr", k, k, temperature=k)(x, y),
    ],
)
def test_a_numpy_scalar_is_a_number(call, kind):
    x, y = dependent(30, 3, 3)
    found, expected = (evaluate(call, x, y, k=k) for k in (kind(2), 2))
    torch.testing.assert_close(found, expected, atol=0, rtol=0)


@pytest.mark.parametrize("kind", [np.uint8, np.int64, np.uint64])
def test_a_numpy_integer_is_a_seed_or_a_count(kind):
    found = gclfast.independence_test(X, Y[::-1], permutations=kind(255), seed=kind(3))
    assert found == gclfast.independence_test(X, Y[::-1], permutations=255, seed=3)
    assert type(found.pvalue) is float

    torch.compiler.reset()
    loss, inputs = gclfast.TwoViewLoss("dc", subset=kind(9)), dependent(300, 3, 3)
    torch.manual_seed(0)
    value = torch.compile(loss, backend="eager", fullgraph=True)(*inputs)
    torch.manual_seed(0)
    assert value == gclfast.TwoViewLoss("dc", subset=9)(*inputs)
