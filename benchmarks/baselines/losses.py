"""The losses in eager PyTorch, without gclfast's guards against cancellation and overflow."""

import torch
from torch.nn import functional


def standardize(z):
    deviation, mean = torch.std_mean(z, dim=0)
    return (z - mean) / deviation


def _off_diagonal_squares(c):
    return c.square().sum() - c.diagonal().square().sum()


def _decorrelation(a, b):
    n, d = a.shape
    squares = sum(_off_diagonal_squares(u.T @ v / n) for u, v in ((a, a), (b, b), (a, b)))
    return squares / (d * (d - 1))


def matrix_correlation(x, y):
    return (x * y).sum() / (x.norm() * y.norm())


def mc_dcd(x, y, beta=0.35):
    a, b = standardize(x), standardize(y)
    n, d = a.shape
    return beta * _decorrelation(a, b) - (a * b).sum() / ((n - 1) * d)


def channel_decorrelation(x, y):
    return _decorrelation(standardize(x), standardize(y))


def spectral_regularization(x, y):
    def spread(z):
        c = z.T @ z / len(z)
        identity = torch.eye(len(c), device=c.device)
        return (c - c.diagonal().mean() * identity).norm() / (len(c) - 1) ** 0.5

    return spread(standardize(x)) + spread(standardize(y))


def rv_coefficient(x, y):
    x, y = x - x.mean(0), y - y.mean(0)
    return (x.T @ y).square().sum() / ((x.T @ x).norm() * (y.T @ y).norm())


def linear_hsic(x, y):
    return ((x - x.mean(0)).T @ (y - y.mean(0))).square().sum() / (len(x) - 1) ** 2


def _double_centered(matrix):
    offsets = matrix.mean(1)
    offsets = offsets - offsets.mean() / 2
    return matrix - offsets[:, None] - offsets


def alignment(a, b):
    a, b = _double_centered(a), _double_centered(b)
    return (a * b).sum() / ((a * a).sum() * (b * b).sum()).sqrt()


def distance_correlation(x, y):
    return alignment(torch.cdist(x, x), torch.cdist(y, y)).sqrt()


def _gaussian_kernel(x):
    norms = x.square().sum(1)
    squares = torch.addmm(norms[:, None] + norms, x, x.T, alpha=-2)
    # A sample of about as many rows as gclfast takes.
    step = max(len(x) // 1024, 1)
    sample = squares.detach()[::step, ::step]
    rows, columns = torch.triu_indices(len(sample), len(sample), 1, device=x.device)
    return torch.exp(squares * (-1 / sample[rows, columns].median()))


def gaussian_hsic(x, y):
    return alignment(_gaussian_kernel(x), _gaussian_kernel(y))


def info_nce(x, y, temperature=0.5):
    logits = (functional.normalize(x) / temperature) @ functional.normalize(y).T
    # Reducing down the columns avoids the transposed copy that a second cross_entropy would make.
    return -(logits.log_softmax(0).diagonal() + logits.log_softmax(1).diagonal()).mean() / 2


def nt_xent(x, y, temperature=0.5):
    z = functional.normalize(torch.cat([x, y]))
    logits = ((z / temperature) @ z.T).fill_diagonal_(-torch.inf)
    partners = torch.arange(len(z), device=z.device).roll(len(x))
    return functional.cross_entropy(logits, partners)


def barlow_twins(x, y, off_diagonal=0.005):
    a, b = (functional.batch_norm(z, None, None, training=True) for z in (x, y))
    c = a.T @ (b / len(x))
    return (1 - c.diagonal()).square().sum() + off_diagonal * _off_diagonal_squares(c)


def vicreg(x, y):
    loss = 25 * functional.mse_loss(x, y)
    for z in (x - x.mean(0), y - y.mean(0)):
        c = z.T @ (z / (len(z) - 1))
        spread = (1 - (z.var(0) + 1e-4).sqrt()).relu().mean()
        loss = loss + 12.5 * spread + _off_diagonal_squares(c) / len(c)
    return loss


def distance_correlation_matrix(x, block=8):
    """Multiply the columns' centred distances, a few rows and one triangle at a time."""
    means = torch.cat([(rows[:, None] - x).abs_().mean(1) for rows in x.split(block)])
    shifts, total = means - means.mean(0) / 2, 0
    for first in range(0, len(x), block):
        rows = slice(first, first + block)
        a = (x[rows, None] - x[first:]).abs_().sub_(shifts[rows, None]).sub_(shifts[first:])
        a[:, block:] *= 2**0.5
        total = total + a.flatten(0, 1).T @ a.flatten(0, 1)
    return (total / (total.diagonal()[:, None] * total.diagonal()).sqrt()).sqrt()


def minibatch_cka(batches):
    """Each layer's Gram matrix serves all its pairs."""

    def grams(layers):
        k = torch.stack([z @ z.T for z in layers])
        k.diagonal(dim1=1, dim2=2).zero_()
        n = k.shape[1]
        means = k.sum(2) / (n - 2) - k.sum((1, 2))[:, None] / (2 * (n - 1) * (n - 2))
        k = k - means[:, None] - means[..., None]
        k.diagonal(dim1=1, dim2=2).zero_()
        return k.flatten(1)

    xy = xx = yy = 0
    for a, b in (map(grams, batch) for batch in batches):
        xy, xx, yy = xy + a @ b.T, xx + a.square().sum(1), yy + b.square().sum(1)
    return xy / (xx[:, None] * yy).sqrt()


def energy_distance(x, y):
    return 2 * torch.cdist(x, y).mean() - torch.cdist(x, x).mean() - torch.cdist(y, y).mean()


def mmd(x, y, bandwidths=None):
    z, n = torch.cat([x, y]), len(x)
    weights = torch.cat([x.new_full((n,), 1 / n), x.new_full((len(y),), -1 / len(y))])
    if bandwidths is None:
        return weights @ _gaussian_kernel(z) @ weights
    norms = z.square().sum(1)
    squares = torch.addmm(norms[:, None] + norms, z, z.T, alpha=-2)
    return sum(weights @ (squares * (-1 / k)).exp() @ weights for k in bandwidths) / len(bandwidths)


def ranking_loss(x, y, temperature=0.05):
    logits = (functional.normalize(x) / temperature) @ functional.normalize(y).T
    return functional.cross_entropy(logits, torch.arange(len(x), device=x.device))


def supcon(x, y, labels, temperature=0.5):
    z, labels = functional.normalize(torch.cat([x, y])), labels.repeat(2)
    logits = ((z / temperature) @ z.T).fill_diagonal_(-1e9)
    positives = (labels[:, None] == labels).fill_diagonal_(False)
    return -((logits.log_softmax(1) * positives).sum(1) / positives.sum(1)).mean()


def sigmoid_contrastive(x, y, scale=10.0, bias=-10.0):
    logits = (functional.normalize(x) * scale) @ functional.normalize(y).T + bias
    # softplus(l) - l is softplus(-l), so the partners need no matrix of signs.
    return (functional.softplus(logits).sum() - logits.diagonal().sum()) / len(x)


def sigreg(x, directions, knots=17):
    t = torch.linspace(0, 3, knots, device=x.device)
    gaussian, angles = (
        (-t * t / 2).exp(),
        (x @ functional.normalize(directions, dim=0))[..., None] * t,
    )
    errors = (angles.cos().mean(0) - gaussian).square() + angles.sin().mean(0).square()
    return 2 * len(x) * torch.trapezoid(errors * gaussian, t).mean()


def cca_ssg(x, y, decorrelation=1e-3):
    a, b, identity = standardize(x), standardize(y), torch.eye(x.shape[1], device=x.device)
    gaps = sum((z.T @ z / len(z) - identity).square().sum() for z in (a, b))
    return decorrelation * gaps - (a * b).sum() / len(x)


def permuted_energies(x, y, orders, block=1024):
    """Multiply blocks of the distances with the signed weights of all permutations at once."""
    z = torch.cat([x, y])
    signs = torch.cat([x.new_full((len(x),), 1 / len(x)), x.new_full((len(y),), -1 / len(y))])
    weights, total = signs[orders].T.contiguous(), 0
    for rows, own in zip(z.split(block), weights.split(block), strict=True):
        total = total - (torch.cdist(rows, z) @ weights).mul_(own).sum(0)
    return total
