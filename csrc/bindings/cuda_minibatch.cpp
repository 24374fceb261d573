// This file binds the CUDA module's whole passes over a minibatch, and its median heuristic.
#include "bindings/info_nce.h"
#include "bindings/moments.h"
#include "bindings/pairwise.h"
#include "cuda/minibatch_jobs.h"

namespace gclfast {
namespace {

using py::handle;
using py::sequence;

void require_minibatch(Call& call, int64_t rows, int64_t columns) {
  call.require(rows <= kMinibatchRows && columns < INT32_MAX / 2, "the input is no minibatch");
}

// Returns the upper or lower half of a matrix that holds x's rows and then y's.
template <class T>
Matrix<T> half(Matrix<T> both, int side) {
  return both.block(side * both.rows / 2, 0, both.rows / 2, both.columns);
}

void median_square(handle context, sequence side, handle squares, handle scratch, handle median) {
  Call call("median_square", context);
  call.with_real_type(median, [&](auto real) {
    using T = decltype(real);
    const Side<T> view = side_view<T>(call, side);
    require_minibatch(call, 0, view.x.columns);
    const int64_t count = lesser(view.x.rows, kMedianRows);
    const auto sample = call.matrix<T>("squares", squares, count, count);
    SelectMedians<T> medians = {};
    medians.add({{view, sample, call.vector<T>("median", median, 1)},
                 call.vector<int64_t>("scratch", scratch, kMedianScratch)});
    call.launch(SampleSquares<T>{view, sample});
    call.launch(medians);
  });
}

// `scratch` is (per row, pilots, found, the medians' scratch). Only the Gaussian kernel needs the
// last two.
void minibatch_pairs(handle context, sequence x, sequence y, int kernel, double exponent,
                     std::pair<double, double> bandwidths, double y_cap, handle mixture,
                     bool unbiased, std::tuple<bool, bool, double> form, sequence scratch,
                     handle measures, handle weights, handle value) {
  Call call("minibatch_pairs", context);
  call.with_real_type(value, [&](auto real) {
    using T = decltype(real);
    const Side<T> a = side_view<T>(call, x), b = side_view<T>(call, y, a.x.rows);
    const int64_t n = a.x.rows;
    require_minibatch(call, n, greater(a.x.columns, b.x.columns));
    const PairKernel kind = pair_kernel(call, kernel);
    const auto per_row = call.matrix<double>("per row", scratch[0], kPairSums + 2, n);
    const auto pilots = call.matrix<double>("pilots", scratch[1], 2 * (kPilotRows + 1), kPilotRows);
    const auto stored = call.matrix<T>("measures", measures, 2 * n, n);
    const auto side = [&](int index, const Side<T>& input, double bandwidth) {
      const Matrix<const double> ratios = mixture_view(call, index ? handle(Py_None) : mixture);
      MinibatchSide<T> job = {{input, kind, exponent, bandwidth, index ? y_cap : 0, ratios, nullptr,
                               nullptr, half(pilots, index), half(stored, index)},
                              half(stored, index),
                              per_row[kPairSums + index],
                              nullptr,
                              nullptr};
      if (kind != kGaussian) return job;
      job.found = call.vector<T>("found", scratch[2], 2) + index;
      job.median_scratch = call.matrix<int64_t>("medians", scratch[3], 2, kMedianScratch)[index];
      if (bandwidth == 0) job.calibrate.median = job.found;
      if (bandwidth != 0 && unbiased && !ratios.data) job.calibrate.smallest = job.found;
      return job;
    };
    const Matrix<double> sums = per_row.block(0, 0, kPairSums, n);
    call.launch(MinibatchPairs<T>{
        side(0, a, bandwidths.first), side(1, b, bandwidths.second), sums,
        finish_view(call, a, b, kind, sums, unbiased, false, form, weights, value)});
  });
}

void minibatch_pair_gradients(handle context, sequence x, sequence y, int kernel, handle measures,
                              handle weights, handle upstream, sequence gradients) {
  Call call("minibatch_pair_gradients", context);
  call.with_real_type(upstream, [&](auto real) {
    using T = decltype(real);
    const Side<T> a = side_view<T>(call, x), sides[] = {a, side_view<T>(call, y, a.x.rows)};
    const int64_t n = a.x.rows;
    const auto stored = call.matrix<const T>("measures", measures, 2 * n, n);
    MinibatchPairGradients<T> jobs = {};
    for (int own = 0; own < 2; ++own) {
      if (gradients[own].is_none()) continue;
      require_minibatch(call, n, sides[own].x.columns);
      jobs.add({sides[own], sides[1 - own], half(stored, own), half(stored, 1 - own),
                pair_kernel(call, kernel), weights_view(call, weights)[own],
                call.scalar<const T>("upstream", upstream),
                call.matrix<T>("gradient", gradients[own], n, sides[own].x.columns)});
    }
    call.launch(jobs);
  });
}

template <class T>
int64_t minibatch_rows(Call& call, const InfoNceViews<T>& views) {
  require_minibatch(call, views.x.x.rows, views.x.x.columns);
  call.require(views.contrast == kSoftmaxBothWays, "a minibatch takes both directions");
  return views.x.x.rows;
}

void minibatch_info_nce(handle context, sequence state, sequence settings, handle logits,
                        handle value) {
  Call call("minibatch_info_nce", context);
  call.with_real_type(value, [&](auto real) {
    using T = decltype(real);
    InfoNceState<T> own(call, state);
    const int64_t n = minibatch_rows(call, own.views);
    call.launch(MinibatchInfoNce<T>{own.preparation(settings),
                                    {own.views, call.scalar<T>("value", value), false},
                                    call.matrix<T>("logits", logits, 2 * n, n)});
  });
}

void minibatch_info_nce_gradients(handle context, sequence state, handle logits, handle upstream,
                                  handle sums, sequence gradients) {
  Call call("minibatch_info_nce_gradients", context);
  call.with_real_type(upstream, [&](auto real) {
    using T = decltype(real);
    InfoNceState<T> own(call, state);
    const int64_t n = minibatch_rows(call, own.views);
    MinibatchInfoNceGradients<T> jobs = {};
    for (int side = 0; side < 2; ++side) {
      if (gradients[side].is_none()) continue;
      jobs.add({own.gradient_of(side, py::none(), upstream, sums, gradients),
                half(call.matrix<const T>("logits", logits, 2 * n, n), side)});
    }
    call.launch(jobs);
  });
}

// `scratch` has the columns' partials above the Gram matrix.
void minibatch_moments(handle context, handle x, handle y, bool center, handle shift_scale,
                       handle scratch, handle settings, sequence arrays) {
  Call call("minibatch_moments", context);
  call.with_real_type(x, [&](auto real) {
    using T = decltype(real);
    const auto left = call.matrix<const T>("x", x);
    const auto right = call.optional_matrix<const T>("y", y, left.rows);
    const int64_t m = left.columns + right.columns;
    require_minibatch(call, left.rows, m);
    const auto shift_scales = call.matrix<double>("shift_scale", shift_scale, kShiftScaleRows, m);
    const auto buffer = call.matrix<double>("scratch", scratch, kColumnPartials + m, m);
    const Matrix<double> gram = buffer.block(kColumnPartials, 0, m, m);
    const auto terms = terms_view<T>(call, gram, shift_scales[kUnit], settings, arrays);
    MinibatchMoments<T> job = {{}, {left, right, shift_scales, terms.blocks, gram}, terms};
    int64_t first = 0;
    for (const Matrix<const T>& input : {left, right}) {
      if (!input.data) continue;
      job.shift_scales.add({input, center, buffer.block(0, first, kColumnPartials, input.columns),
                            shift_scales.block(0, first, kShiftScaleRows, input.columns)});
      first += input.columns;
    }
    call.launch(job);
  });
}

void minibatch_moment_gradients(handle context, handle x, handle y, handle shift_scale,
                                handle coefficients, handle scales, std::pair<bool, bool> blocks,
                                handle upstream, sequence gradients) {
  Call call("minibatch_moment_gradients", context);
  call.with_real_type(x, [&](auto real) {
    using T = decltype(real);
    const auto left = call.matrix<const T>("x", x);
    const auto right = call.optional_matrix<const T>("y", y, left.rows);
    const int64_t m = left.columns + right.columns, bounds[] = {0, left.columns, m};
    require_minibatch(call, left.rows, m);
    const auto all = call.matrix<const double>("coefficients", coefficients, m, m);
    const auto [within, between] = blocks;
    MinibatchMomentGradients<T> jobs = {};
    for (int own = 0; own < 2; ++own) {
      if (gradients[own].is_none()) continue;
      const int64_t first = bounds[own], width = bounds[own + 1] - first;
      const bool reads_x = own ? between : within, reads_y = own ? within : between;
      jobs.add({left, right,
                call.matrix<const double>("shift_scale", shift_scale, kShiftScaleRows, m),
                all.block(0, first, m, width),
                call.vector<const double>("scales", scales, m) + first, bounds[reads_x ? 0 : 1],
                bounds[reads_y ? 2 : 1], call.scalar<const T>("upstream", upstream),
                call.matrix<T>("gradient", gradients[own], left.rows, width)});
    }
    call.launch(jobs);
  });
}

}  // namespace

void bind_minibatch(py::module_& module) {
  module.attr("median_scratch") = kMedianScratch;
  GCLFAST_BIND(median_square, "side", "squares", "scratch", "median");
  GCLFAST_BIND(minibatch_pairs, "x", "y", "kernel", "exponent", "bandwidths", "y_cap", "mixture",
               "unbiased", "form", "scratch", "measures", "weights", "value");
  GCLFAST_BIND(minibatch_pair_gradients, "x", "y", "kernel", "measures", "weights", "upstream",
               "gradients");
  GCLFAST_BIND(minibatch_info_nce, "state", "settings", "logits", "value");
  GCLFAST_BIND(minibatch_info_nce_gradients, "state", "logits", "upstream", "sums", "gradients");
  GCLFAST_BIND(minibatch_moments, "x", "y", "center", "shift_scale", "scratch", "settings",
               "arrays");
  GCLFAST_BIND(minibatch_moment_gradients, "x", "y", "shift_scale", "coefficients", "scales",
               "blocks", "upstream", "gradients");
}

}  // namespace gclfast
