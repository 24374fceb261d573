#include "bindings/pairwise.h"

#include "common/wave_jobs.h"

namespace gclfast {
namespace {

using py::handle;
using py::sequence;

void prepare_side(handle context, sequence side, handle scratch) {
  Call call("prepare_side", context);
  call.with_real_type(side[0], [&](auto real) {
    using T = decltype(real);
    const Side<T> view = side_view<T>(call, side);
    call.launch(PrepareSide<T>{view, call.vector<double>("scratch", scratch, view.x.rows)});
  });
}

void calibrate_side(handle context, sequence side, int kernel, double exponent, double bandwidth,
                    double cap, handle mixture, handle median, handle smallest, handle pilot) {
  Call call("calibrate_side", context);
  call.with_real_type(side[0], [&](auto real) {
    using T = decltype(real);
    call.launch(CalibrateSide<T>{side_view<T>(call, side),
                                 pair_kernel(call, kernel),
                                 exponent,
                                 bandwidth,
                                 cap,
                                 mixture_view(call, mixture),
                                 call.optional_vector<const T>("median", median, 1),
                                 call.optional_vector<const T>("smallest", smallest, 1),
                                 call.matrix<double>("pilot", pilot, kPilotRows + 1, kPilotRows),
                                 {}});
  });
}

void finish_pairs(handle context, sequence x, sequence y, int kernel, handle sums, bool unbiased,
                  bool strict, std::tuple<bool, bool, double> form, handle weights, handle value,
                  handle masses) {
  Call call("finish_pairs", context);
  call.with_real_type(value, [&](auto real) {
    using T = decltype(real);
    const auto totals = call.matrix<const double>("sums", sums, kPairSums);
    const Side<T> a = side_view<T>(call, x, totals.columns),
                  b = side_view<T>(call, y, totals.columns);
    FinishPairs<T> job = finish_view(call, a, b, pair_kernel(call, kernel), totals, unbiased,
                                     strict, form, weights, value);
    job.masses = call.optional_vector<const T>("masses", masses, totals.columns);
    call.launch(job);
  });
}

void scale_gradient(handle context, handle weights, int side, handle upstream, handle gradient) {
  Call call("scale_gradient", context);
  call.require(side == 0 || side == 1, "the side must be 0 or 1");
  call.with_real_type(gradient, [&](auto real) {
    using T = decltype(real);
    call.launch(ScaleGradient<T>{weights_view(call, weights)[side] + kGradientScale,
                                 call.scalar<const T>("upstream", upstream),
                                 call.matrix<T>("gradient", gradient)});
  });
}

void kernel_panel(handle context, sequence side, int kernel, bool squares, int64_t first_row,
                  handle out) {
  Call call("kernel_panel", context);
  call.with_real_type(out, [&](auto real) {
    using T = decltype(real);
    const Side<T> view = side_view<T>(call, side);
    const auto panel = call.matrix<T>("out", out, kAnySize, view.x.rows);
    call.require(0 <= first_row && first_row + panel.rows <= view.x.rows, "the rows do not exist");
    call.launch(KernelPanel<T>{view, pair_kernel(call, kernel), squares, first_row, panel});
  });
}

void permuted_sums(handle context, handle a, int64_t a_first_row, handle b, int64_t b_first_row,
                   handle permutations, handle sums) {
  Call call("permuted_sums", context);
  const auto orders = call.matrix<const int32_t>("permutations", permutations);
  const int64_t n = orders.columns;
  const auto left = call.matrix<const double>("a", a, kAnySize, n);
  call.require(0 <= a_first_row && a_first_row + left.rows <= n, "the rows do not exist");
  call.launch(PermutedSums{left, call.matrix<const double>("b", b, kAnySize, n), a_first_row,
                           b_first_row, orders, call.vector<double>("sums", sums, orders.rows)});
}

void sum_waves(handle context, handle x, double turns, handle sums) {
  Call call("sum_waves", context);
  call.with_real_type(x, [&](auto real) {
    using T = decltype(real);
    const auto values = call.matrix<const T>("x", x);
    const auto out = call.matrix<T>("sums", sums, kAnySize, values.columns);
    const int64_t block_rows = 2 * kWaveGroup * ceil_div(values.rows, kWaveRows);
    call.require(out.rows % block_rows == 0, "sums needs whole groups for each chunk of rows");
    call.launch(SumWaves<T>{values, turns, out.rows / block_rows, out});
  });
}

void wave_gradients(handle context, handle x, double turns, handle weights, handle gradient) {
  Call call("wave_gradients", context);
  call.with_real_type(x, [&](auto real) {
    using T = decltype(real);
    const auto values = call.matrix<const T>("x", x);
    const auto given = call.matrix<const T>("weights", weights, kAnySize, values.columns);
    call.require(given.rows % (2 * kWaveGroup) == 0, "weights needs whole groups");
    call.launch(
        WaveGradients<T>{values, turns, given.rows / (2 * kWaveGroup), given,
                         call.matrix<T>("gradient", gradient, values.rows, values.columns)});
  });
}

}  // namespace

void bind_pairwise(py::module_& module) {
  GCLFAST_BIND(prepare_side, "side", "scratch");
  GCLFAST_BIND(calibrate_side, "side", "kernel", "exponent", "bandwidth", "cap", "mixture",
               "median", "smallest", "pilot");
  GCLFAST_BIND(finish_pairs, "x", "y", "kernel", "sums", "unbiased", "strict", "form", "weights",
               "value", "masses");
  GCLFAST_BIND(scale_gradient, "weights", "side", "upstream", "gradient");
  GCLFAST_BIND(kernel_panel, "side", "kernel", "squares", "first_row", "out");
  GCLFAST_BIND(permuted_sums, "a", "a_first_row", "b", "b_first_row", "permutations", "sums");
  GCLFAST_BIND(sum_waves, "x", "turns", "sums");
  GCLFAST_BIND(wave_gradients, "x", "turns", "weights", "gradient");
}

}  // namespace gclfast
