"""A distance-correlation penalty in an ordinary training loop, on generated data.

A nuisance variable, such as the site that took a measurement, leaks into the inputs and happens to
predict the label. Penalising the features' dependence on it, within each class, keeps the model
accurate when that coincidence ends.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

import gclfast


class Scores(NamedTuple):
    shifted_accuracy: float
    dependence: float


def sample(n: int, leak: float) -> tuple[Tensor, Tensor, Tensor]:
    labels = torch.randint(2, (n,))
    sign = 2.0 * labels[:, None] - 1
    nuisance = leak * sign + torch.randn(n, 1)
    signal = 0.6 * sign + torch.randn(n, 4)
    return torch.cat([signal, nuisance + 0.1 * torch.randn(n, 4)], 1), labels, nuisance


def dependence(features: Tensor, nuisance: Tensor, labels: Tensor) -> Tensor:
    terms = [
        gclfast.distance_correlation(features[rows], nuisance[rows], squared=True, unbiased=True)
        for rows in (labels == 0, labels == 1)
    ]
    return torch.stack(terms).mean()


def fit(penalty: float) -> Scores:
    torch.manual_seed(0)
    encoder, head = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 1)), nn.Linear(1, 2)
    optimizer = torch.optim.Adam([*encoder.parameters(), *head.parameters()], 0.01)
    for _ in range(300):
        inputs, labels, nuisance = sample(256, leak=1.5)
        features = encoder(inputs)
        loss = nn.functional.cross_entropy(head(features), labels)
        loss = loss + penalty * dependence(features, nuisance, labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    with torch.no_grad():
        inputs, labels, nuisance = sample(4000, leak=-1.5)
        features = encoder(inputs)
        accuracy = (head(features).argmax(1) == labels).float().mean()
        return Scores(accuracy.item(), dependence(features, nuisance, labels).item())


if __name__ == "__main__":
    for weight in (0.0, 5.0):
        scores = fit(weight)
        print(
            f"penalty {weight}: accuracy after the shift {scores.shifted_accuracy:.1%}, "
            f"dependence on the nuisance {scores.dependence:.3f}"
        )
