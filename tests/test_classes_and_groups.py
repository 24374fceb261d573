"""Statistics of classes, within groups, and of padded sequences."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch

import gclfast
from gclfast import InputError
from gclfast.statistics import cka
from support.compare import evaluate
from support.inputs import dependent, noise

CODES = np.random.default_rng(0).integers(4, size=40)
FUNCTIONS = [
    gclfast.distance_correlation,
    partial(gclfast.distance_covariance, exponent=0.7, unbiased=True, squared=True),
    partial(gclfast.distance_covariance, exponent=2),
    partial(gclfast.distance_correlation, weights=1 + np.arange(40) % 3),
    gclfast.hsic,
    partial(gclfast.hsic, kernel="gaussian"),
    partial(gclfast.hsic, kernel="gaussian", bandwidth=(5.0, 1.0), unbiased=True),
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_classes_in_any_form_count_as_their_one_hot_rows(function):
    x, words = noise(40, 3), np.array(["ant", "bee", "cat", "dog"])[CODES]
    expected = evaluate(lambda z: function(z, np.eye(4)[CODES]), x)
    for classes, options in (
        (words, {}),
        (words.tolist(), {}),
        (pd.Series(words), {}),
        (pd.DataFrame({"kind": words}), {}),
        (pd.Series(CODES, dtype="category"), {}),
        (pd.Categorical(CODES), {}),
        (torch.tensor(CODES) + 2**60, {"categorical": True}),
        (torch.tensor(CODES / 7)[:, None], {"categorical": True}),
    ):
        torch.testing.assert_close(evaluate(partial(function, y=classes, **options), x), expected)


def test_words_may_come_first_and_pandas_pairs_them_by_label():
    frame = pd.DataFrame({"value": noise(40).numpy(), "kind": CODES.astype(str)})
    expected = gclfast.distance_correlation(frame.value, frame.kind)
    assert gclfast.distance_correlation(frame.kind, frame.value) == pytest.approx(expected)
    assert gclfast.distance_correlation(frame.value, frame.kind[::-1]) == pytest.approx(expected)


@pytest.mark.parametrize("backend", ["native", "torch"])
@pytest.mark.parametrize("unbiased", [False, True])
@pytest.mark.parametrize("function", [gclfast.distance_covariance, gclfast.hsic])
def test_groups_are_averaged_by_size_and_a_small_one_adds_nothing(function, unbiased, backend):
    groups = np.array([*"ab" * 9, *"a" * 7, *"ccc", "d"])
    each = partial(function, unbiased=unbiased, backend=backend)

    def by_hand(x, y):
        masks = [groups == name for name in ("ab" if unbiased else "abc")]
        return sum(z.sum() * each(x[z], y[z]) for z in masks) / np.sum(masks)

    inputs = dependent(29, 3, 2)
    torch.testing.assert_close(evaluate(each, *inputs, groups=groups), evaluate(by_hand, *inputs))
    value, gradients = evaluate(each, *inputs, groups=range(29))
    assert value == 0 and not any(z.any() for z in gradients)


def test_weights_within_groups_count_as_repeated_rows():
    (x, y), weights, groups = dependent(40, 3, 2), torch.arange(40) % 3, torch.tensor(CODES)
    rows = torch.arange(40).repeat_interleave(weights)
    torch.testing.assert_close(
        gclfast.distance_correlation(x, y, groups=groups, weights=weights),
        gclfast.distance_correlation(x[rows], y[rows], groups=groups[rows]),
    )


def test_groups_remove_a_dependence_that_the_partial_correlation_keeps():
    z = torch.arange(600) % 3
    x, y = (0.1 * noise(600, seed=seed) + z % 2 for seed in (0, 1))
    assert gclfast.partial_distance_correlation(x, y, z) > 0.7
    assert abs(gclfast.distance_correlation(x, y, groups=z, unbiased=True, squared=True)) < 0.02


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"y": ["a", "b", None, "a"]}, "row 2 of y has no value"),
        ({"y": pd.array(["a", "b", pd.NA, "a"])}, "row 2 of y has no value"),
        ({"y": np.eye(4), "categorical": True}, "one class for each row"),
        ({"y": [1, 2, 3, 4], "groups": [1, 1, 2]}, "groups needs 4 entries"),
        ({"y": [*"abab"], "projections": 4}, "projections take neither"),
    ],
)
def test_bad_classes_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        gclfast.distance_correlation(noise(4, 2), **options)


@pytest.mark.parametrize("compiled", [False, True])
def test_the_padding_of_sequences_does_not_count(compiled):
    x, y = (z.view(5, 6, -1) for z in dependent(30, 4, 3))
    mask = (torch.arange(6) < torch.tensor([6, 1, 3, 0, 4])[:, None]).long()
    found, expected = gclfast.CKA(), gclfast.CKA()
    expected.update([x[mask > 0]], [y[mask > 0], x[mask > 0]])
    torch.compiler.reset()
    update = (
        torch.compile(found.update, fullgraph=True, backend="aot_eager")
        if compiled
        else found.update
    )
    x[mask == 0] = torch.nan
    for kept in (mask, mask * (torch.arange(5) == 2)[:, None], 0 * mask):
        update([x], [y, x], mask=kept)
    torch.testing.assert_close(found.compute(), expected.compute())


def test_many_tokens_are_dealt_into_batches(monkeypatch):
    monkeypatch.setattr(cka, "_MOST_TOKENS", 16)
    (x, y), found, expected = dependent(30, 4, 3), gclfast.CKA(), gclfast.CKA()
    found.update([x.view(5, 6, 4)], [y.view(5, 6, 3)], mask=torch.ones(5, 6))
    for part in range(2):
        expected.update([x[part::2]], [y[part::2]])
    torch.testing.assert_close(found.compute(), expected.compute())
    with pytest.raises(InputError, match="must start with the mask's"):
        found.update([x], [y], mask=torch.ones(5, 6))
