"""Distance correlation in linear memory with KeOps, in one reduction over the pairs."""

from pykeops.torch import LazyTensor


def _distances(z):
    return LazyTensor(z[:, None, :]).sqdist(LazyTensor(z[None, :, :])).sqrt()


def distance_correlation(x, y):
    n, a, b = len(x), _distances(x), _distances(y)
    sums = a.concat(b).concat(a * b).concat(a * a).concat(b * b).sum(1).double()
    rows_a, rows_b, ab, aa, bb = sums.T

    def centered(products, r, s):
        return products.sum() - 2 * (r * s).sum() / n + r.sum() * s.sum() / n**2

    variances = centered(aa, rows_a, rows_a) * centered(bb, rows_b, rows_b)
    return (centered(ab, rows_a, rows_b) / variances.sqrt()).sqrt().to(x.dtype)
