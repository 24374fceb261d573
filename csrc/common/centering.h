// These steps double-centre the kernel matrices from their row sums alone, and scale the gradient.
//
// With r the row sums of a and T their total (r' and T' for b), the inner product of A and B is
//   sum(a b) - 2 sum(r r') / m + T T' / (m l)
// where m = l = n for the biased estimator. U-centring drops the diagonal: m = n - 2, l = n - 1.
// With masses of mean 1, every sum is weighted and the formula stays.
#pragma once

#include "common/pair_kernels.h"
#include "common/steps.h"

namespace gclfast {

struct CenterAndCombine {
  // Returns the pilot-shifted diagonal entry, or 0 where the estimator has none.
  template <class T>
  GCLFAST_DEVICE static double diagonal(const FinishPairs<T>& job, const Side<T>& side, int64_t i) {
    if (job.unbiased) return 0;
    double value = job.kernel == kLinear ? side.rows[kNorm][i] : 0;
    if (job.kernel == kGaussian)
      value = (1 - side.parameters[kMinusOne]) * (1 + side.parameters[kRatioCount]);
    return value - 2.0 * side.rows[kPilotShift][i];
  }

  template <class T>
  GCLFAST_DEVICE static double mass(const FinishPairs<T>& job, int64_t i) {
    return job.masses ? job.masses[i] : 1.0;
  }

  struct Centered {
    double total, squares;
  };

  // Fills the side's remainders. `squares` is 0 if centring left only rounding noise, and
  // NaN if T has too few digits for this input.
  template <class Team, class T>
  GCLFAST_DEVICE static Centered center(Team team, const FinishPairs<T>& job, const Side<T>& side,
                                        const double* row_sums, const double* products, double m,
                                        double l) {
    const int64_t n = side.x.rows;
    double total = 0, entries = 0, rows = 0, shifts = 0;
    GCLFAST_LANES(i, team, 0, n) {
      const double w = mass(job, i), own = w * diagonal(job, side, i), sum = row_sums[i] + own;
      total += w * sum;
      entries += products[i] + own * own;
      rows += w * sum * sum;
      shifts += double(side.rows[kPilotShift][i]) * side.rows[kPilotShift][i];
    }
    total = team.sum(total);
    entries = team.sum(entries);
    const double squares = entries - 2 * team.sum(rows) / m + total * total / (m * l);
    GCLFAST_LANES(i, team, 0, n) {
      const double sum = row_sums[i] + mass(job, i) * diagonal(job, side, i);
      side.rows[kRemainder][i] = T((sum - total / (2 * l)) / m);
    }
    // Each value was rounded at the size that it had before its two shifts were subtracted.
    const double epsilon = Limits<T>::kEpsilon;
    const double rounding = 8 * epsilon * epsilon * 4 * n * team.sum(shifts);
    const double noise = rounding + epsilon * entries, span = side.parameters[kSpanBits];
    // U-centring removes an outlier, but not its rounding errors, which can drown the other rows.
    // Long before that they exceed float's tolerances. The gradient is off by about the root of
    // rounding / squares, and the value by that over n; the bounds allow for the margin in
    // `rounding`. Rows that span fewer bits than this have no outlier.
    constexpr double kGradientBound = 2e-8, kValueBound = 4e-12, kPlainSpan = 3;
    const double bound = lesser(kGradientBound, kValueBound * n * n);
    const bool inexact = span > kPlainSpan && rounding > squares * bound;
    const bool drowned =
        job.unbiased && ((span > 10 && squares < 1e5 * noise) || (job.strict && inexact));
    return {total, drowned ? NAN : squares <= noise ? 0 : squares};
  }

  GCLFAST_DEVICE static void set_weights(double other, double own, double gradient_scale,
                                         double* weights) {
    const double size = greater(fabs(other), fabs(own));
    weights[kOtherWeight] = other * reciprocal_or_zero(size);
    weights[kOwnWeight] = own * reciprocal_or_zero(size);
    weights[kGradientScale] = size * gradient_scale;
  }

  template <class Team, class T>
  GCLFAST_DEVICE static void apply(Team team, const FinishPairs<T>& job) {
    const int64_t n = job.x.x.rows;
    const double m = job.unbiased ? n - 2 : n, l = job.unbiased ? n - 1 : n;
    const Matrix<const double> sums = job.sums;
    const Centered x = center(team, job, job.x, sums[kRowSumX], sums[kProductXx], m, l);
    const Centered y = center(team, job, job.y, sums[kRowSumY], sums[kProductYy], m, l);
    double entries = 0, rows = 0;
    GCLFAST_LANES(i, team, 0, n) {
      const double w = mass(job, i);
      const double a = w * diagonal(job, job.x, i), b = w * diagonal(job, job.y, i);
      entries += sums[kProductXy][i] + a * b;
      rows += w * (sums[kRowSumX][i] + a) * (sums[kRowSumY][i] + b);
    }
    double xy = team.sum(entries) - 2 * team.sum(rows) / m + x.total * y.total / (m * l);
    if (team.rank() != 0) return;

    const double *x_parameters = job.x.parameters, *y_parameters = job.y.parameters;
    if (x.squares == 0 || y.squares == 0) xy = 0;
    xy += 0 * x_parameters[kSideScale] + 0 * y_parameters[kSideScale];
    if (isnan(x_parameters[kRootUnit]) || isnan(y_parameters[kRootUnit])) xy = NAN;
    const Dependence result = dependence(
        xy, x.squares, y.squares, x_parameters[kRootUnit] * y_parameters[kRootUnit], job.form);
    *job.value = T(result.value);
    // A pair counts in two entries, and the squared distance changes by twice the difference.
    const auto gradient_scale = [&](const double* parameters) {
      return 4 * slope_factor(job.kernel, parameters) * parameters[kSideScale];
    };
    set_weights(result.by_xy, 2 * result.by_xx, gradient_scale(x_parameters), job.weights[0]);
    set_weights(result.by_xy, 2 * result.by_yy, gradient_scale(y_parameters), job.weights[1]);
  }
};

template <class Device, class T>
void execute(Device, const Context& context, const FinishPairs<T>& job) {
  Device::template once<CenterAndCombine>(context, job);
}

struct ScaleGradientRow {
  template <class Team, class T>
  GCLFAST_DEVICE static void apply(Team team, const ScaleGradient<T>& job, int64_t i) {
    const double gradient_scale = *job.gradient_scale * *job.upstream;
    T* row = job.gradient[i];
    GCLFAST_SIMD()
    GCLFAST_LANES(k, team, 0, job.gradient.columns) row[k] = T(row[k] * gradient_scale);
  }
};

template <class Device, class T>
void execute(Device, const Context& context, const ScaleGradient<T>& job) {
  Device::template each<ScaleGradientRow>(context, job, job.gradient.rows, job.gradient.columns);
}

}  // namespace gclfast
