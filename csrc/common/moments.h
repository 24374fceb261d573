// These steps compute RV, linear HSIC, MC, DCD and SR, and their gradients, from the Gram matrix S.
//
// Each column has a weight w, and the terms are written in c[i][j] = S[i][j] w[i] w[j]. When
// standardising, c is U'V / n of the standardised data. Otherwise w undoes the columns' scaling up
// to one factor for x and one for y.
#pragma once

#include "common/moments_jobs.h"
#include "common/steps.h"
#include "common/view_losses.h"

namespace gclfast {

enum TermRow {
  kWeight,
  kDiagonal,        // It is c[i][i].
  kPaired,          // It is c[i][j] for the same channel j of the other view.
  kWithinSquares,   // It sums c[i][j]^2 over the other channels j of the same view.
  kBetweenSquares,  // It sums c[i][j]^2 over the other view, without the paired channel.
  kMaskedSquares,
  kMaskSum,
  kLargestUnit
};
static_assert(kLargestUnit + 1 == kTermScratchRows);

// Says in which view row i of the m x m matrix lies.
struct ViewsOfRow {
  bool in_x;
  int64_t channel, own, own_width, other, other_width;

  template <class T>
  GCLFAST_INLINE ViewsOfRow(const MomentTerms<T>& job, int64_t i)
      : in_x(i < job.x_columns),
        channel(in_x ? i : i - job.x_columns),
        own(in_x ? 0 : job.x_columns),
        own_width(!job.blocks.within ? 0
                  : in_x             ? job.x_columns
                                     : job.gram.rows - job.x_columns),
        other(in_x ? job.x_columns : 0),
        other_width(!job.blocks.between ? 0
                    : in_x              ? job.gram.rows - job.x_columns
                                        : job.x_columns) {}
};

struct WeighColumns {
  template <class Team, class T>
  GCLFAST_DEVICE static void apply(Team team, const MomentTerms<T>& job) {
    double* weights = job.scratch[kWeight];
    if (job.standardize) {
      const double variance = double(job.samples - 1) / job.samples;
      GCLFAST_LANES(i, team, 0, job.gram.rows) {
        // A folded Gram matrix can round a variance of 0 to below it.
        const double squares = job.gram[i][i];
        weights[i] = squares <= 0 ? 0 : sqrt(variance / squares);
      }
      return;
    }
    for (int side = 0; side < 2; ++side) {
      const int64_t begin = side ? job.x_columns : 0;
      const int64_t end = side ? job.gram.rows : job.x_columns;
      double largest = 0;
      GCLFAST_LANES(i, team, begin, end) largest = greater(largest, job.units[i]);
      largest = team.max(largest);
      GCLFAST_LANES(i, team, begin, end) {
        weights[i] = job.units[i] * reciprocal_or_zero(largest);
        job.scratch[kLargestUnit][i] = largest;
      }
    }
  }
};

struct SumGramRow {
  template <class Team>
  GCLFAST_DEVICE static double squares(Team team, const double* row, const double* weights,
                                       int64_t width, int64_t skipped) {
    double sum = 0;
    GCLFAST_SIMD(reduction(+ : sum))
    GCLFAST_LANES(j, team, 0, width) {
      const double entry = row[j] * weights[j];
      sum += j == skipped ? 0 : entry * entry;
    }
    return team.sum(sum);
  }

  template <class Team, class T>
  GCLFAST_DEVICE static void apply(Team team, const MomentTerms<T>& job, int64_t i) {
    const ViewsOfRow at(job, i);
    const double *row = job.gram[i], *weights = job.scratch[kWeight];
    const double weight = weights[i];
    const int64_t across = at.in_x ? at.other_width : 0;  // The y-x block repeats the x-y block.
    const double within = squares(team, row + at.own, weights + at.own, at.own_width, at.channel);
    const double between = squares(team, row + at.other, weights + at.other, across, at.channel);
    double masked = within + between, mask_sum = at.own_width - 1;
    if (job.mask.data) {
      masked = mask_sum = 0;
      const double* mask = job.mask[at.channel];
      GCLFAST_LANES(j, team, 0, at.own_width) {
        const double own = row[at.own + j] * weights[at.own + j];
        const double other = across ? row[at.other + j] * weights[at.other + j] : 0;
        masked += mask[j] * (own * own + other * other);
        mask_sum += mask[j];
      }
      masked = team.sum(masked);
      mask_sum = team.sum(mask_sum);
    }
    if (team.rank() != 0) return;
    const int64_t pair = at.other + at.channel;
    job.scratch[kDiagonal][i] = job.blocks.within ? row[i] * weight * weight : 0;
    job.scratch[kPaired][i] = at.channel < across ? row[pair] * weight * weights[pair] : 0;
    job.scratch[kWithinSquares][i] = within * weight * weight;
    job.scratch[kBetweenSquares][i] = between * weight * weight;
    job.scratch[kMaskedSquares][i] = masked * weight * weight;
    job.scratch[kMaskSum][i] = mask_sum;
  }
};

struct CombineTerms {
  struct ViewSums {
    double trace, off_diagonal, squares, diagonal_spread, paired, between, masked, mask;
  };

  template <class Team>
  GCLFAST_DEVICE static ViewSums sum_view(Team team, Matrix<double> rows, int64_t begin,
                                          int64_t end) {
    ViewSums s = {};
    GCLFAST_LANES(i, team, begin, end) s.trace += rows[kDiagonal][i];
    const double trace = team.sum(s.trace), mean = trace / greater<int64_t>(end - begin, 1);
    GCLFAST_LANES(i, team, begin, end) {
      const double diagonal = rows[kDiagonal][i], paired = rows[kPaired][i];
      s.off_diagonal += rows[kWithinSquares][i];
      s.squares += rows[kWithinSquares][i] + diagonal * diagonal;
      s.diagonal_spread += (diagonal - mean) * (diagonal - mean);
      s.paired += paired;
      s.between += rows[kBetweenSquares][i] + paired * paired;
      s.masked += rows[kMaskedSquares][i];
      s.mask += rows[kMaskSum][i];
    }
    return {trace,
            team.sum(s.off_diagonal),
            team.sum(s.squares),
            team.sum(s.diagonal_spread),
            team.sum(s.paired),
            team.sum(s.between),
            team.sum(s.masked),
            team.sum(s.mask)};
  }

  // The standard deviation of the eigenvalues of C is |C - mean(diag C) I| / sqrt(d - 1).
  // `slope` is its derivative by the sum of squares, or 0 where that sum is only rounding noise.
  template <class T>
  GCLFAST_DEVICE static double spread(const ViewSums& view, int64_t width, double& slope) {
    slope = 0;
    if (width < 2) return 0;
    const double deviation = sqrt((view.off_diagonal + view.diagonal_spread) / (width - 1));
    const double noise = 2 * Limits<T>::kEpsilon * sqrt(double(width));
    if (deviation > noise) slope = 1 / (2 * deviation * (width - 1));
    return deviation;
  }

  template <class T>
  GCLFAST_DEVICE static Dependence trace_term(const MomentTerms<T>& job, const ViewSums& x,
                                              const ViewSums& y) {
    double xy = x.between, xx = x.squares, yy = y.squares;
    if (job.corrections) {
      // A huge row's product with itself can cancel all else. NaN asks the caller for another way.
      constexpr double kCancelled = 1e-3;
      xy += job.corrections[0];
      xx += job.corrections[1];
      yy += job.corrections[2];
      if (xx < kCancelled * x.squares || yy < kCancelled * y.squares) xy = NAN;
    }
    const double* largest = job.scratch[kLargestUnit];
    const double unit = job.standardize ? 1 : largest[0] * largest[job.x_columns];
    return dependence(xy, xx, yy, unit, job.form);
  }

  template <class Team, class T>
  GCLFAST_DEVICE static void apply(Team team, const MomentTerms<T>& job) {
    const int64_t p = job.x_columns, m = job.gram.rows;
    const ViewSums x = sum_view(team, job.scratch, 0, p), y = sum_view(team, job.scratch, p, m);
    if (team.rank() != 0) return;
    const TermWeights& terms = job.terms;
    double* totals = job.totals;

    const Dependence trace = terms.trace != 0 ? trace_term(job, x, y) : Dependence{0, 0, 0, 0};
    totals[kByXy] = terms.trace * trace.by_xy;
    totals[kByXx] = terms.trace * trace.by_xx;
    totals[kByYy] = terms.trace * trace.by_yy;
    totals[kByPair] = terms.matrix_correlation * reciprocal_or_zero(sqrt(x.trace * y.trace));
    totals[kByMasked] = terms.decorrelation * reciprocal_or_zero(x.mask);
    const double spectral =
        spread<T>(x, p, totals[kBySpectralX]) + spread<T>(y, m - p, totals[kBySpectralY]);
    totals[kBySpectralX] *= terms.spectral;
    totals[kBySpectralY] *= terms.spectral;

    // Terms with a weight of 0 still carry NaN through.
    totals[kPenalty] = totals[kByMasked] * (x.masked + y.masked) + terms.spectral * spectral;
    *job.value = T(terms.trace * trace.value + totals[kByPair] * x.paired + totals[kPenalty]);
  }
};

struct CoefficientRow {
  // Writes out[j] = weight * w[j] * D[j], where D[j] = slope(j) * c[j] is the derivative by the
  // entries (i, j) and (j, i) together. Returns the sum of D[j] c[j]. Both leave out one column.
  template <class Team, class Slope>
  GCLFAST_DEVICE static double fill(Team team, const double* row, const double* weights,
                                    double weight, int64_t width, int64_t skipped, Slope slope,
                                    double* out) {
    double total = 0;
    GCLFAST_SIMD(reduction(+ : total))
    GCLFAST_LANES(j, team, 0, width) {
      const double both = weight * weights[j], entry = row[j] * both;
      const double derivative = slope(j) * entry;
      out[j] = both * derivative;
      total += j == skipped ? 0 : derivative * entry;
    }
    return team.sum(total);
  }

  template <class Team, class T>
  GCLFAST_DEVICE static void apply(Team team, const MomentTerms<T>& job, int64_t i) {
    const ViewsOfRow at(job, i);
    const double *row = job.gram[i], *weights = job.scratch[kWeight], *totals = job.totals;
    const double weight = weights[i], masked = 2 * totals[kByMasked];
    const double within =
        4 * (totals[at.in_x ? kByXx : kByYy] + totals[at.in_x ? kBySpectralX : kBySpectralY]);
    const double between = 2 * totals[kByXy];
    double* out = job.coefficients[i];
    const auto fill_both = [&](auto own_slope, auto other_slope) {
      return fill(team, row + at.own, weights + at.own, weight, at.own_width, at.channel, own_slope,
                  out + at.own) +
             fill(team, row + at.other, weights + at.other, weight, at.other_width, at.channel,
                  other_slope, out + at.other);
    };
    const Matrix<const double> mask = job.mask;
    const int64_t k = at.channel;
    double total =
        mask.data
            ? fill_both(
                  [&](int64_t j) { return within + masked * (mask[k][j] + mask[j][k]); },
                  [&](int64_t j) { return between + masked * (at.in_x ? mask[k][j] : mask[j][k]); })
            : fill_both([&](int64_t) { return within + 2 * masked; },
                        [&](int64_t) { return between + masked; });
    team.sync();
    if (team.rank() != 0 || !job.standardize) return;

    if (k < at.other_width) {
      const int64_t pair = at.other + k;
      const double both = weight * weights[pair], entry = row[pair] * both;
      const double slope = between + (mask.data ? masked * mask[k][k] : 0);
      const double derivative = slope * entry + totals[kByPair];
      out[pair] = both * derivative;
      total += derivative * entry;
    }
    // c[i][i] is fixed, and S[i][i] acts only through the weight that scales the rest of the row.
    out[i] = row[i] <= 0 ? 0 : -total / row[i];
  }
};

template <class Device, class T>
void execute(Device device, const Context& context, const MomentTerms<T>& job) {
  if (job.loss != kTermsAlone) return execute_view_loss(device, context, job);
  const int64_t m = job.gram.rows;
  Device::template once<WeighColumns>(context, job);
  Device::template each<SumGramRow>(context, job, m, m);
  Device::template once<CombineTerms>(context, job);
  if (job.coefficients.data) Device::template each<CoefficientRow>(context, job, m, m);
}

struct ScaleCoefficientRow {
  template <class Team, class T>
  GCLFAST_DEVICE static void apply(Team team, const ScaleCoefficients<T>& job, int64_t i) {
    const double *row = job.coefficients[i], *scales = job.scales, upstream = *job.upstream;
    T* out = job.out[i];
    GCLFAST_SIMD()
    GCLFAST_LANES(j, team, 0, job.out.columns) out[j] = T(row[j] * scales[j] * upstream);
  }
};

template <class Device, class T>
void execute(Device, const Context& context, const ScaleCoefficients<T>& job) {
  Device::template each<ScaleCoefficientRow>(context, job, job.out.rows, job.out.columns);
}

}  // namespace gclfast
