// On a minibatch, Python's calls would cost more than the kernels. So each of these does a whole
// pass, as `Kernels` in gclfast/ops/kernels.py does it step by step.
#include "bindings/moments.h"
#include "bindings/pairwise.h"
#include "cpu/runtime.h"

namespace gclfast {
namespace {

using py::handle;
using py::sequence;

template <class T>
struct OwnMatrix {
  const Scratch<T> storage;
  const Matrix<T> view;

  OwnMatrix(int64_t rows, int64_t columns)
      : storage(1, rows * columns), view{storage[0], rows, columns, columns} {}
};

void whole_moments(handle context, handle x, handle y, bool center, handle shift_scale,
                   handle settings, sequence arrays) {
  Call call("whole_moments", context);
  call.with_real_type(x, [&](auto real) {
    using T = decltype(real);
    const auto left = call.matrix<const T>("x", x);
    const auto right = call.optional_matrix<const T>("y", y, left.rows);
    const int64_t m = left.columns + right.columns;
    const auto scales = call.matrix<double>("shift_scale", shift_scale, kShiftScaleRows, m);
    const OwnMatrix<double> gram(m, m), partials(kColumnPartials, m);
    const MomentTerms<T> terms = terms_view<T>(call, gram.view, scales[kUnit], settings, arrays);
    int64_t first = 0;
    for (const Matrix<const T>& input : {left, right}) {
      if (!input.data) continue;
      call.launch(FindShiftScale<T>{input, center,
                                    partials.view.block(0, 0, kColumnPartials, input.columns),
                                    scales.block(0, first, kShiftScaleRows, input.columns)});
      first += input.columns;
    }
    call.launch(
        Gram<T>{left, right, scales, terms.blocks, gram.view, terms.loss && !terms.blocks.within});
    call.launch(terms);
  });
}

// With `diagonal`, the coefficients' diagonal counts even if the rest of its blocks does not.
void whole_moment_gradients(handle context, handle x, handle y, handle shift_scale,
                            handle coefficients, std::pair<bool, bool> blocks, bool diagonal,
                            handle upstream, sequence gradients) {
  Call call("whole_moment_gradients", context);
  call.with_real_type(x, [&](auto real) {
    using T = decltype(real);
    const auto left = call.matrix<const T>("x", x);
    const auto right = call.optional_matrix<const T>("y", y, left.rows);
    const int64_t m = left.columns + right.columns, bounds[] = {0, left.columns, m};
    const auto scales = call.matrix<const double>("shift_scale", shift_scale, kShiftScaleRows, m);
    const auto all = call.matrix<const double>("coefficients", coefficients, m, m);
    const T* factor = call.scalar<const T>("upstream", upstream);
    const auto [within, between] = blocks;
    for (int own = 0; own < 2; ++own) {
      if (gradients[own].is_none()) continue;
      const int64_t first = bounds[own], width = bounds[own + 1] - first;
      const auto gradient = call.matrix<T>("gradient", gradients[own], left.rows, width);
      const bool reads_x = own ? between : within, reads_y = own ? within : between;
      const int64_t begin = bounds[reads_x ? 0 : 1], depth = bounds[reads_y ? 2 : 1] - begin;
      const OwnMatrix<T> scaled(depth, width);
      call.launch(ScaleCoefficients<T>{all.block(begin, first, depth, width),
                                       scales[kScale] + first, factor, scaled.view});
      call.launch(Product<T>{reads_x ? left : right,
                             reads_x && reads_y ? right : Matrix<const T>{},
                             scales.block(0, begin, kShiftScaleRows, depth),
                             scaled.view,
                             gradient,
                             {}});
      if (within || !diagonal) continue;
      call.launch(AddDiagonalProduct<T>{own ? right : left,
                                        scales.block(0, first, kShiftScaleRows, width),
                                        all.block(first, first, width, width), factor, gradient});
    }
  });
}

// It takes neither the median heuristic nor a floor.
void whole_pairs(handle context, sequence x, sequence y, int kernel, double exponent,
                 std::pair<double, double> bandwidths, double y_cap, handle mixture, bool unbiased,
                 bool strict, std::tuple<bool, bool, double> form, handle weights, handle value) {
  Call call("whole_pairs", context);
  call.with_real_type(value, [&](auto real) {
    using T = decltype(real);
    const Side<T> a = side_view<T>(call, x), b = side_view<T>(call, y, a.x.rows);
    const PairKernel kind = pair_kernel(call, kernel);
    const OwnMatrix<double> sums(kPairSums, a.x.rows), pilot(kPilotRows + 1, kPilotRows);
    const auto prepare = [&](const Side<T>& side, double bandwidth, double cap, handle ratios) {
      call.launch(PrepareSide<T>{side, sums.view[0]});
      call.launch(CalibrateSide<T>{side,
                                   kind,
                                   exponent,
                                   bandwidth,
                                   cap,
                                   mixture_view(call, ratios),
                                   nullptr,
                                   nullptr,
                                   pilot.view,
                                   {}});
    };
    prepare(a, bandwidths.first, 0, mixture);
    prepare(b, bandwidths.second, y_cap, Py_None);
    memset(sums.view.data, 0, kPairSums * a.x.rows * sizeof(double));
    call.launch(SumPairs<T>{a, b, kind, sums.view});
    call.launch(finish_view(call, a, b, kind, sums.view, unbiased, strict, form, weights, value));
  });
}

void whole_pair_gradients(handle context, sequence x, sequence y, int kernel, handle weights,
                          handle upstream, sequence gradients) {
  Call call("whole_pair_gradients", context);
  call.with_real_type(upstream, [&](auto real) {
    using T = decltype(real);
    const Side<T> a = side_view<T>(call, x), b = side_view<T>(call, y, a.x.rows);
    const Matrix<const double> both = weights_view(call, weights);
    const Matrix<T> out[] = {
        call.optional_matrix<T>("x's gradient", gradients[0], a.x.rows, a.x.columns),
        call.optional_matrix<T>("y's gradient", gradients[1], a.x.rows, b.x.columns)};
    for (const Matrix<T>& gradient : out) {
      for (int64_t i = 0; i < gradient.rows; ++i)
        memset(gradient[i], 0, gradient.columns * sizeof(T));
    }
    call.launch(PairGradients<T>{a, b, pair_kernel(call, kernel), both, out[0], out[1]});
    const T* factor = call.scalar<const T>("upstream", upstream);
    for (int side = 0; side < 2; ++side) {
      if (out[side].data)
        call.launch(ScaleGradient<T>{both[side] + kGradientScale, factor, out[side]});
    }
  });
}

}  // namespace

void bind_minibatch(py::module_& module) {
  GCLFAST_BIND(whole_moments, "x", "y", "center", "shift_scale", "settings", "arrays");
  GCLFAST_BIND(whole_moment_gradients, "x", "y", "shift_scale", "coefficients", "blocks",
               "diagonal", "upstream", "gradients");
  GCLFAST_BIND(whole_pairs, "x", "y", "kernel", "exponent", "bandwidths", "y_cap", "mixture",
               "unbiased", "strict", "form", "weights", "value");
  GCLFAST_BIND(whole_pair_gradients, "x", "y", "kernel", "weights", "upstream", "gradients");
}

}  // namespace gclfast
