#include "bindings/moments.h"

namespace gclfast {
namespace {

using py::handle;

void find_shift_scale(handle context, handle x, bool center, handle partials, handle shift_scale) {
  Call call("find_shift_scale", context);
  call.with_storage_type(x, [&](auto real) {
    using T = decltype(real);
    const auto data = call.matrix<const T>("x", x);
    const auto scratch = call.matrix<double>("partials", partials, kAnySize, data.columns);
    call.require(scratch.rows % kColumnPartials == 0, "partials needs 3 rows for each group");
    call.launch(FindShiftScale<T>{
        data, center, scratch,
        call.matrix<double>("shift_scale", shift_scale, kShiftScaleRows, data.columns)});
  });
}

void apply_shift_scale(handle context, handle x, handle shift_scale, handle out) {
  Call call("apply_shift_scale", context);
  call.with_storage_type(x, [&](auto real) {
    using T = decltype(real);
    const auto data = call.matrix<const T>("x", x);
    call.launch(ApplyShiftScale<T>{
        data, call.matrix<const double>("shift_scale", shift_scale, kShiftScaleRows, data.columns),
        call.matrix<T>("out", out, data.rows, data.columns)});
  });
}

void sum_moment_terms(handle context, handle gram, handle units, handle settings,
                      py::sequence arrays) {
  Call call("sum_moment_terms", context);
  call.with_real_type(arrays[4], [&](auto real) {
    const int64_t m = call.length("units", units);
    call.launch(terms_view<decltype(real)>(call, call.matrix<const double>("gram", gram, m, m),
                                           call.vector<const double>("units", units, m), settings,
                                           arrays));
  });
}

void scale_coefficients(handle context, handle coefficients, handle scales, handle upstream,
                        handle out) {
  Call call("scale_coefficients", context);
  call.with_real_type(out, [&](auto real) {
    using T = decltype(real);
    const auto source = call.matrix<const double>("coefficients", coefficients);
    call.launch(ScaleCoefficients<T>{source,
                                     call.vector<const double>("scales", scales, source.columns),
                                     call.scalar<const T>("upstream", upstream),
                                     call.matrix<T>("out", out, source.rows, source.columns)});
  });
}

void matrix_correlation(handle context, handle x, handle y, handle sums, handle value) {
  Call call("matrix_correlation", context);
  call.with_real_type(x, [&](auto real) {
    using T = decltype(real);
    const auto left = call.matrix<const T>("x", x);
    call.launch(
        MatrixCorrelation<T>{left, call.matrix<const T>("y", y, left.rows, left.columns),
                             call.matrix<double>("sums", sums, left.rows + 1, kCorrelationSums),
                             call.scalar<T>("value", value)});
  });
}

void matrix_correlation_gradients(handle context, handle x, handle y, handle sums, handle upstream,
                                  handle x_gradient, handle y_gradient) {
  Call call("matrix_correlation_gradients", context);
  call.with_real_type(x, [&](auto real) {
    using T = decltype(real);
    const auto left = call.matrix<const T>("x", x);
    const int64_t n = left.rows, d = left.columns;
    call.launch(MatrixCorrelationGradients<T>{
        left, call.matrix<const T>("y", y, n, d),
        call.matrix<const double>("sums", sums, n + 1, kCorrelationSums)[n],
        call.scalar<const T>("upstream", upstream),
        call.optional_matrix<T>("x_gradient", x_gradient, n, d),
        call.optional_matrix<T>("y_gradient", y_gradient, n, d)});
  });
}

}  // namespace

void bind_moments(py::module_& module) {
  GCLFAST_BIND(find_shift_scale, "x", "center", "partials", "shift_scale");
  GCLFAST_BIND(apply_shift_scale, "x", "shift_scale", "out");
  GCLFAST_BIND(sum_moment_terms, "gram", "units", "settings", "arrays");
  GCLFAST_BIND(scale_coefficients, "coefficients", "scales", "upstream", "out");
  GCLFAST_BIND(matrix_correlation, "x", "y", "sums", "value");
  GCLFAST_BIND(matrix_correlation_gradients, "x", "y", "sums", "upstream", "x_gradient",
               "y_gradient");
}

}  // namespace gclfast
