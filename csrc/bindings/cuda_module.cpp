// _gclfast_cuda: the shared kernels, plus the narrow sweeps and the epilogues of cuBLAS's panels.
#include "bindings/pairwise.h"
#include "cuda/jobs.h"

namespace gclfast {

#ifdef GCLFAST_EMULATED
const DlDevice kModuleDevice = kDlCpu;
#else
const DlDevice kModuleDevice = kDlCuda;
#endif

namespace {

using py::handle;
using py::tuple;

template <class T>
NarrowResults narrow_results(Call& call, handle out, int64_t block_rows, int64_t n, int64_t width) {
  const auto all = call.matrix<double>("out", out, kAnySize, n);
  call.require(width * sizeof(T) <= kNarrowBytes, "the input is too wide");
  call.require(all.rows % block_rows == 0 && all.rows / block_rows <= n,
               "out needs one block of rows for each split");
  return {all.rows / block_rows, all};
}

template <class T>
Panel<T> panel_view(Call& call, handle values, int64_t top, int64_t left, int64_t n) {
  const auto panel = call.matrix<T>("panel", values);
  call.require(top >= 0 && left >= 0 && top + panel.rows <= n && left + panel.columns <= n,
               "the panel reaches beyond the rows");
  return {panel, top, left};
}

template <class T>
Panel<T> twin_panel(Call& call, handle values, const Panel<T>& like) {
  return {call.matrix<T>("panel", values, like.values.rows, like.values.columns), like.top,
          like.left};
}

// `arrays` is (rows, columns).
template <class T>
PanelPartials partials_view(Call& call, const tuple& arrays, const Panel<T>& panel, int k) {
  const int64_t height = panel.values.rows, width = panel.values.columns;
  return {call.matrix<double>("rows", arrays[0], ceil_div(width, kPanelTileColumns), k * height),
          call.matrix<double>("columns", arrays[1], ceil_div(height, kPanelTileRows), k * width)};
}

// Without weights, the sums; with them, the gradients.
void narrow_pairs(handle place, tuple x, tuple y, int code, handle weights, handle out) {
  Call call("narrow_pairs", place);
  call.with_real_type(x[0], [&](auto real) {
    using T = decltype(real);
    const Side<T> a = side_view<T>(call, x), b = side_view<T>(call, y, a.x.rows);
    const int64_t n = a.x.rows, p = a.x.columns, q = b.x.columns;
    const PairKernel kernel = pair_kernel(call, code);
    if (weights.is_none()) {
      call.launch(
          NarrowSums<T>{a, b, kernel, narrow_results<T>(call, out, kPairSums, n, greater(p, q))});
    } else {
      call.launch(NarrowGradients<T>{a, b, kernel, weights_view(call, weights),
                                     narrow_results<T>(call, out, p + q, n, greater(p, q))});
    }
  });
}

void narrow_contrast(handle place, tuple x, tuple y, double temperature, bool gradients,
                     handle out) {
  Call call("narrow_contrast", place);
  call.with_real_type(x[0], [&](auto real) {
    using T = decltype(real);
    const Contrast<T> views = contrast_views<T>(call, x, y, temperature);
    const int64_t n = views.x.x.rows, d = views.x.x.columns;
    if (gradients) {
      call.launch(NarrowContrastGradients<T>{views, narrow_results<T>(call, out, d + 1, n, d)});
    } else {
      call.launch(NarrowContrastSums<T>{views, narrow_results<T>(call, out, 1, n, d)});
    }
  });
}

void panel_squares(handle place, tuple arrays, int64_t first, handle values) {
  Call call("panel_squares", place);
  call.with_real_type(values, [&](auto real) {
    using T = decltype(real);
    const Side<T> side = side_view<T>(call, arrays);
    call.launch(PanelSquares<T>{side, panel_view<T>(call, values, first, first, side.x.rows)});
  });
}

void panel_sums(handle place, tuple x, tuple y, int code, int64_t first, tuple panels,
                tuple partials, handle products) {
  Call call("panel_sums", place);
  call.with_real_type(x[0], [&](auto real) {
    using T = decltype(real);
    const Side<T> a = side_view<T>(call, x), b = side_view<T>(call, y, a.x.rows);
    const Panel<T> panel = panel_view<T>(call, panels[0], first, first, a.x.rows);
    const PanelPartials parts = partials_view(call, partials, panel, 2);
    call.launch(PanelSums<T>{
        a, b, pair_kernel(call, code), panel, twin_panel(call, panels[1], panel), parts,
        call.matrix<double>("products", products, parts.rows.rows * parts.columns.rows, 3)});
  });
}

void panel_pulls(handle place, tuple x, tuple y, int code, handle weights, int64_t first,
                 tuple panels, tuple partials, handle near) {
  Call call("panel_pulls", place);
  call.with_real_type(x[0], [&](auto real) {
    using T = decltype(real);
    const Side<T> a = side_view<T>(call, x), b = side_view<T>(call, y, a.x.rows);
    const Panel<T> panel = panel_view<T>(call, panels[0], first, first, a.x.rows);
    const int64_t words = ceil_div(panel.values.columns, 32);
    call.launch(PanelPulls<T>{a, b, pair_kernel(call, code), weights_view(call, weights), panel,
                              twin_panel(call, panels[1], panel),
                              partials_view(call, partials, panel, 2),
                              call.matrix<int32_t>("near", near, 2 * panel.values.rows, words)});
  });
}

void near_pulls(handle place, tuple arrays, int64_t first, handle values, handle near,
                handle gradient) {
  Call call("near_pulls", place);
  call.with_real_type(values, [&](auto real) {
    using T = decltype(real);
    const Side<T> side = side_view<T>(call, arrays);
    const Panel<T> panel = panel_view<T>(call, values, first, first, side.x.rows);
    const int64_t words = ceil_div(panel.values.columns, 32);
    call.launch(NearPulls<T>{side, panel,
                             call.matrix<const int32_t>("near", near, panel.values.rows, words),
                             call.matrix<T>("gradient", gradient, side.x.rows, side.x.columns)});
  });
}

// Without partials, the masses; with them, the pulls.
void panel_contrast(handle place, tuple x, tuple y, double temperature, int64_t top, handle values,
                    handle partials) {
  Call call("panel_contrast", place);
  call.with_real_type(values, [&](auto real) {
    using T = decltype(real);
    const Contrast<T> views = contrast_views<T>(call, x, y, temperature);
    const Panel<T> panel = panel_view<T>(call, values, top, 0, views.x.x.rows);
    if (partials.is_none()) return call.launch(PanelContrastSums<T>{views, panel});
    call.launch(
        PanelContrastPulls<T>{views, panel, partials_view(call, partials.cast<tuple>(), panel, 1)});
  });
}

}  // namespace

PYBIND11_MODULE(_gclfast_cuda, module) {
  bind_shared(module);
  module.attr("architectures") = GCLFAST_CUDA_ARCHITECTURES;
  module.attr("narrow_bytes") = kNarrowBytes;
  module.attr("panel_tile") = py::make_tuple(kPanelTileRows, kPanelTileColumns);
  module.def("device_problem", device_problem);
  module.def("narrow_pairs", narrow_pairs);
  module.def("narrow_contrast", narrow_contrast);
  module.def("panel_squares", panel_squares);
  module.def("panel_sums", panel_sums);
  module.def("panel_pulls", panel_pulls);
  module.def("near_pulls", near_pulls);
  module.def("panel_contrast", panel_contrast);
}

}  // namespace gclfast
