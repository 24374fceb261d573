// The bindings read the arguments of InfoNCE through this header.
#pragma once

#include "bindings/call.h"
#include "common/info_nce_jobs.h"

namespace gclfast {

// `state` is (x, y, offsets, rows, parameters, contrast). The arrays hold what belongs to x and
// then what belongs to y, and the two centers come before the parameters.
template <class T>
class InfoNceState {
 public:
  InfoNceState(Call& call, const py::sequence& state) : call_(call) {
    const auto x = call.matrix<const T>("x", state[0]);
    const auto y = call.matrix<const T>("y", state[1], kAnySize, x.columns);
    const int64_t n = x.rows, m = y.rows, d = x.columns;
    const auto offsets = call.matrix<T>("offsets", state[2], n + m, d);
    const auto rows = call.matrix<double>("rows", state[3], kInfoNceRows, n + m);
    double* centers = call.vector<double>("parameters", state[4], 2 * d + kInfoNceParameters);
    const int contrast = state[5].cast<int>();
    call.require(0 <= contrast && contrast < kContrasts, "the contrast is unknown");
    call.require(contrast == kSoftmaxBothWays ? n == m : n <= m, "y has the wrong number of rows");
    views = {{x, offsets.block(0, 0, n, d), centers, rows.block(0, 0, kInfoNceRows, n)},
             {y, offsets.block(n, 0, m, d), centers + d, rows.block(0, n, kInfoNceRows, m)},
             centers + 2 * d,
             Contrast(contrast)};
  }

  // A side is 0 for x and 1 for y.
  InfoNceViews<T> between(std::pair<int, int> sides) const {
    return {view(sides.first), view(sides.second), views.parameters, views.contrast};
  }

  // `settings` is (sharpness, its tensor, bias, its tensor, one center).
  PrepareInfoNce<T> preparation(const py::sequence& settings) {
    const auto setting = [&](int k) {
      return Setting<T>{settings[k].cast<double>(),
                        call_.optional_scalar<const T>("a setting", settings[k + 1])};
    };
    return {views, setting(0), setting(2), settings[4].cast<bool>()};
  }

  RowWeights<T> weights(py::handle array) {
    const T* values = call_.optional_vector<const T>("weights", array, views.x.x.rows);
    return {values, values ? views.x.x.rows : 0};
  }

  // `sums` has the sums of the gradient weights in its first row, and the slopes in its second.
  double* sums(py::handle array, int side, int row = 0) {
    const int64_t n = views.x.x.rows;
    return call_.matrix<double>("sums", array, 2, n + views.y.x.rows)[row] + (side ? n : 0);
  }

  Matrix<T> gradient(const py::sequence& gradients, int side) {
    const Matrix<const T> x = view(side).x;
    return call_.optional_matrix<T>("a gradient", gradients[side], x.rows, x.columns);
  }

  FinishInfoNceGradient<T> gradient_of(int side, py::handle weights, py::handle upstream,
                                       py::handle both_sums, const py::sequence& gradients) {
    return {between({side, !side}),
            this->weights(weights),
            call_.optional_scalar<const T>("upstream", upstream),
            sums(both_sums, side),
            sums(both_sums, side, 1),
            gradient(gradients, side)};
  }

  InfoNceViews<T> views;

 private:
  const InfoNceView<T>& view(int side) const { return side ? views.y : views.x; }

  Call& call_;
};

}  // namespace gclfast
