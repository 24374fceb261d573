// The bindings of every device read the arguments of the moment terms through this header.
#pragma once

#include "bindings/call.h"
#include "common/moments_jobs.h"

namespace gclfast {

// `settings` is (samples, x's columns, standardize, blocks, the terms' weights, form, loss), and
// `arrays` is (mask, corrections, scratch, totals, value, coefficients).
template <class T>
MomentTerms<T> terms_view(Call& call, Matrix<const double> gram, const double* units,
                          py::handle settings, const py::sequence& arrays) {
  const auto [samples, p, standardize, blocks, weights, form, loss] =
      settings.cast<std::tuple<int64_t, int64_t, bool, std::tuple<bool, bool>,
                               std::tuple<double, double, double, double>,
                               std::tuple<bool, bool, double>, int>>();
  const int64_t m = gram.rows;
  const auto [trace, correlation, decorrelation, spectral] = weights;
  const auto [normalized, root, factor] = form;
  const auto [within, between] = blocks;
  call.require(loss == kTermsAlone || (0 < loss && loss < kViewLosses && m == 2 * p),
               "the loss is unknown, or needs two views");
  call.require(within || loss || !standardize, "standardising needs the variances");
  call.require(0 < p && p <= m && samples > 0, "x needs rows and columns");
  call.require(p < m || (trace == 0 && correlation == 0), "consistency terms need y");
  call.require(standardize || (correlation == 0 && decorrelation == 0 && spectral == 0),
               "only the trace term works without standardising");
  call.require(
      m == p || m == 2 * p || (correlation == 0 && decorrelation == 0 && arrays[0].is_none()),
      "x and y need equal widths");
  return {gram,
          units,
          call.optional_matrix<const double>("mask", arrays[0], p, p),
          call.optional_vector<const double>("corrections", arrays[1], 3),
          samples,
          p,
          standardize,
          {within, between},
          {trace, correlation, decorrelation, spectral},
          {normalized, root, factor},
          call.matrix<double>("scratch", arrays[2], kTermScratchRows, m),
          call.vector<double>("totals", arrays[3], kTermTotals),
          call.scalar<T>("value", arrays[4]),
          call.optional_matrix<double>("coefficients", arrays[5], m, m),
          ViewLoss(loss)};
}

}  // namespace gclfast
