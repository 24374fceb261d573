// The bindings read the arguments of the pairwise statistics through this header.
#pragma once

#include "bindings/call.h"
#include "common/pairwise_jobs.h"

namespace gclfast {

// `arrays` is (x, center, rows, ids, parameters).
template <class T>
Side<T> side_view(Call& call, const py::sequence& arrays, int64_t n = kAnySize) {
  const auto x = call.matrix<const T>("x", arrays[0], n);
  return {x, call.vector<T>("center", arrays[1], x.columns),
          call.matrix<T>("rows", arrays[2], kSideRows, x.rows),
          call.vector<int64_t>("ids", arrays[3], x.rows),
          call.vector<double>("parameters", arrays[4], kSideParameters)};
}

inline PairKernel pair_kernel(const Call& call, int code) {
  call.require(0 <= code && code < kPairKernels, "the kernel is unknown");
  return PairKernel(code);
}

inline Matrix<const double> mixture_view(Call& call, py::handle mixture) {
  const auto ratios = call.optional_matrix<const double>("mixture", mixture, 1);
  call.require(ratios.columns <= kMostRatios, "the mixture has too many kernels");
  return ratios;
}

inline Matrix<const double> weights_view(Call& call, py::handle weights) {
  return call.matrix<const double>("weights", weights, 2, kPairWeights);
}

template <class T>
FinishPairs<T> finish_view(Call& call, const Side<T>& x, const Side<T>& y, PairKernel kernel,
                           Matrix<const double> sums, bool unbiased, bool strict,
                           std::tuple<bool, bool, double> form, py::handle weights,
                           py::handle value) {
  const auto [normalized, root, factor] = form;
  return {x,
          y,
          kernel,
          sums,
          unbiased,
          strict,
          {normalized, root, factor},
          call.matrix<double>("weights", weights, 2, kPairWeights),
          call.scalar<T>("value", value)};
}

}  // namespace gclfast
