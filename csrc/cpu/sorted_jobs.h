// This job gives the distance covariance of two scalars in O(n log n), with its gradient.
#pragma once

#include "common/views.h"

namespace gclfast {

// These are sums over all pairs of the products of the centred distances.
enum SortedTotal { kSortedXy, kSortedXx, kSortedYy, kSortedTotals };
// These are their derivatives: of xy and xx by x, and of xy and yy by y.
enum SortedGradient { kXyByX, kXxByX, kXyByY, kYyByY, kSortedGradients };

// Each row of `x` is one variable, and meets the same row of `y`, or else its only one. `orders`
// has the indices that sort each row of `y`. The values should be finite, near 0 and at most
// about 1.
struct SortedSums {
  Matrix<const double> x;
  Matrix<const double> y;
  Matrix<const int64_t> orders;
  const double* masses;  // Unless null, they weigh the samples and have mean 1.
  bool unbiased;
  Matrix<double> totals;     // It has kSortedTotals columns for each variable.
  Matrix<double> gradients;  // Unless absent, it has kSortedGradients rows for each variable.
};

}  // namespace gclfast
