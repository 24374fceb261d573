// This file binds the CUDA kernels that process cuBLAS's panels of inner products.
#include "bindings/info_nce.h"
#include "bindings/pairwise.h"
#include "cuda/panel_jobs.h"

namespace gclfast {
namespace {

using py::handle;
using py::sequence;

// The arrays of a sweep serve all its panels, so they are sized for a whole one of edge x edge.
class PanelViews {
 public:
  // `where` is (edge, a tile's rows, top, left).
  PanelViews(Call& call, handle where, int64_t n) : PanelViews(call, where, n, n) {}
  PanelViews(Call& call, handle where, int64_t n, int64_t m) : call_(call) {
    const auto [edge, tile_rows, top, left] = where.cast<std::tuple<int, int, int64_t, int64_t>>();
    call.require(0 < edge && edge <= kLargestPanel && edge % kTileColumns == 0,
                 "a panel's edge must be whole tiles");
    call.require(tile_rows >= kStepRows<float> && kTallestTile % tile_rows == 0,
                 "a tile must be whole steps");
    call.require(
        0 <= top && top < n && 0 <= left && left < m && top % edge == 0 && left % edge == 0,
        "no such panel");
    panel = {top, left, int(lesser<int64_t>(edge, n - top)), int(lesser<int64_t>(edge, m - left)),
             tile_rows};
    edge_ = edge;
  }

  template <class T>
  Matrix<T> products(handle array) {
    return aligned(call_.matrix<T>("products", array, edge_, edge_));
  }

  // The array has the partials of the rows above those of the columns.
  template <class T>
  Partials<T> partials(handle array, int count) {
    const int64_t of_rows = across() * count, of_columns = down() * count;
    const auto all = aligned(call_.matrix<T>("partials", array, of_rows + of_columns, edge_));
    return {all.block(0, 0, of_rows, edge_), all.block(of_rows, 0, of_columns, edge_)};
  }

  template <class T>
  T* for_each_tile(const char* name, handle array, int count) {
    return call_.vector<T>(name, array, count * down() * across());
  }

  // `arrays` is (products, partials).
  template <class T>
  SummedSide<T> summed(const Side<T>& side, const sequence& arrays, double* sums, double* squares) {
    return {side, optional_products(side, arrays[0]), partials<T>(arrays[1], 1), sums, squares};
  }

  // `arrays` is (products, partials, near steps, near pairs, gradient).
  template <class T>
  GradientSide<T> for_gradient(const Side<T>& side, const sequence& arrays, const double* weights) {
    const Matrix<T> values = optional_products(side, arrays[0]);
    GradientSide<T> job = {
        side,
        values,
        partials<T>(arrays[1], values.data ? 1 : kDirectColumns<T>),
        {},
        {},
        weights,
        call_.optional_matrix<T>("gradient", arrays[4], side.x.rows, side.x.columns)};
    if (!values.data) return job;
    job.near_steps = call_.matrix<int32_t>("near steps", arrays[2], down(), across());
    job.near_pairs =
        call_.matrix<int32_t>("near pairs", arrays[3], edge_ / kStepRows<T>, edge_ / kLaneColumns);
    return job;
  }

  Panel panel;

 private:
  int64_t down() const { return edge_ / panel.tile_rows; }
  int64_t across() const { return edge_ / kTileColumns; }

  template <class T>
  Matrix<T> aligned(Matrix<T> matrix) {
    call_.require(reinterpret_cast<uintptr_t>(matrix.data) % 16 == 0 && matrix.stride == edge_,
                  "a panel must be contiguous, and aligned to 16 bytes");
    return matrix;
  }

  template <class T>
  Matrix<T> optional_products(const Side<T>& side, handle array) {
    if (!array.is_none()) return products<T>(array);
    call_.require(side.x.columns <= kDirectColumns<T>, "a wide input needs its inner products");
    return {};
  }

  Call& call_;
  int64_t edge_;
};

void center_rows(handle context, sequence side, handle out) {
  Call call("center_rows", context);
  call.with_real_type(out, [&](auto real) {
    using T = decltype(real);
    const Side<T> view = side_view<T>(call, side);
    call.launch(CenterRows<T>{view, call.matrix<T>("out", out, kAnySize, view.x.columns)});
  });
}

void panel_smallest(handle context, handle where, sequence side, handle products, handle smallest) {
  Call call("panel_smallest", context);
  call.with_real_type(products, [&](auto real) {
    using T = decltype(real);
    const Side<T> view = side_view<T>(call, side);
    PanelViews views(call, where, view.x.rows);
    call.launch(PanelSmallest<T>{views.panel, view, views.products<T>(products),
                                 views.for_each_tile<T>("smallest", smallest, 1)});
  });
}

void panel_sums(handle context, handle where, sequence x, sequence y, int kernel, sequence x_arrays,
                sequence y_arrays, handle tile_sums, handle sums, handle masses) {
  Call call("panel_sums", context);
  call.with_real_type(x[0], [&](auto real) {
    using T = decltype(real);
    const Side<T> a = side_view<T>(call, x), b = side_view<T>(call, y, a.x.rows);
    const auto out = call.matrix<double>("sums", sums, kPairSums, a.x.rows);
    PanelViews views(call, where, a.x.rows);
    call.launch(PanelSums<T>{views.panel, pair_kernel(call, kernel),
                             views.summed(a, x_arrays, out[kRowSumX], out[kProductXx]),
                             views.summed(b, y_arrays, out[kRowSumY], out[kProductYy]),
                             out[kProductXy],
                             views.for_each_tile<double>("tile sums", tile_sums, 3),
                             call.optional_vector<const T>("masses", masses, a.x.rows)});
  });
}

void panel_gradients(handle context, handle where, sequence x, sequence y, int kernel,
                     handle weights, sequence x_arrays, sequence y_arrays, handle masses) {
  Call call("panel_gradients", context);
  call.with_real_type(x[0], [&](auto real) {
    using T = decltype(real);
    const Side<T> a = side_view<T>(call, x), b = side_view<T>(call, y, a.x.rows);
    const Matrix<const double> both = weights_view(call, weights);
    PanelViews views(call, where, a.x.rows);
    call.launch(PanelGradients<T>{views.panel, pair_kernel(call, kernel),
                                  views.for_gradient(a, x_arrays, both[0]),
                                  views.for_gradient(b, y_arrays, both[1]),
                                  call.optional_vector<const T>("masses", masses, a.x.rows)});
  });
}

// Sums the exponentials if `sums` is None, and otherwise computes the gradient weights.
void panel_info_nce(handle context, handle where, sequence state, std::pair<int, int> sides,
                    handle products, handle partials, handle weights, handle sums) {
  Call call("panel_info_nce", context);
  call.with_real_type(products, [&](auto real) {
    using T = decltype(real);
    InfoNceState<T> own(call, state);
    const InfoNceViews<T> inputs = own.between(sides);
    PanelViews views(call, where, inputs.x.x.rows, inputs.y.x.rows);
    const Matrix<T> values = views.products<T>(products);
    const Partials<T> parts = views.partials<T>(partials, 2);
    if (sums.is_none()) {
      call.launch(PanelInfoNceSums<T>{views.panel, inputs, values, parts});
    } else {
      call.launch(PanelInfoNceGradients<T>{views.panel, inputs, values, parts, own.weights(weights),
                                           own.sums(sums, sides.first),
                                           own.sums(sums, sides.second)});
    }
  });
}

}  // namespace

void bind_panels(py::module_& module) {
  module.attr("tile_columns") = kTileColumns;
  module.attr("tallest_tile") = kTallestTile;
  module.attr("lane_columns") = kLaneColumns;
  module.attr("step_rows") = py::make_tuple(kStepRows<float>, kStepRows<double>);
  module.attr("direct_bytes") = kDirectColumns<char>;
  GCLFAST_BIND(center_rows, "side", "out");
  GCLFAST_BIND(panel_smallest, "where", "side", "products", "smallest");
  GCLFAST_BIND(panel_sums, "where", "x", "y", "kernel", "x_arrays", "y_arrays", "tile_sums", "sums",
               "masses");
  GCLFAST_BIND(panel_gradients, "where", "x", "y", "kernel", "weights", "x_arrays", "y_arrays",
               "masses");
  GCLFAST_BIND(panel_info_nce, "where", "state", "sides", "products", "partials", "weights",
               "sums");
}

}  // namespace gclfast
