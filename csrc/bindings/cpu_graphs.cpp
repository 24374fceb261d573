// This file binds the CPU kernels for whole graphs: colours, DGCL's layers and the SVM.
#include "bindings/call.h"
#include "cpu/coloring_jobs.h"
#include "cpu/normalization_jobs.h"
#include "cpu/svm_jobs.h"

namespace gclfast {
namespace {

using py::handle;
using py::sequence;

Pattern pattern_view(Call& call, handle offsets, handle columns) {
  const int64_t rows = call.length("offsets", offsets) - 1,
                entries = call.length("columns", columns);
  call.require(rows >= 0, "the sparse matrix has no offsets");
  const int64_t* bounds = call.vector<const int64_t>("offsets", offsets, rows + 1);
  call.require(bounds[0] == 0 && bounds[rows] == entries, "the offsets do not span the columns");
  return {bounds, call.vector<const int32_t>("columns", columns, entries), rows};
}

// `arrays` is (examples, colors, counts).
Coloring coloring_view(Call& call, const sequence& arrays, int64_t nodes, int64_t& color_count) {
  return {call.vector<int64_t>("examples", arrays[0], nodes),
          call.vector<int32_t>("colors", arrays[1], nodes),
          call.vector<int64_t>("counts", arrays[2], nodes), &color_count};
}

// `matrix` is (offsets, columns, values).
int64_t color_rows(handle context, sequence matrix, sequence out) {
  Call call("color_rows", context);
  const Pattern pattern = pattern_view(call, matrix[0], matrix[1]);
  const int64_t entries = pattern.offsets[pattern.rows];
  int64_t color_count = 0;
  call.launch(ColorRows{pattern, call.vector<const float>("values", matrix[2], entries),
                        coloring_view(call, out, pattern.rows, color_count)});
  return color_count;
}

int64_t refine_colors(handle context, handle offsets, handle columns, handle old_colors,
                      sequence out, handle out_offsets, handle out_columns) {
  Call call("refine_colors", context);
  const Pattern graph = pattern_view(call, offsets, columns);
  const int64_t nodes = graph.rows;
  int64_t color_count = 0;
  call.launch(RefineColors{graph, call.vector<const int32_t>("old_colors", old_colors, nodes),
                           coloring_view(call, out, nodes, color_count),
                           call.vector<int64_t>("out.offsets", out_offsets, nodes + 1),
                           call.vector<int32_t>("out.columns", out_columns, graph.offsets[nodes])});
  return color_count;
}

void refine_hashes(handle context, handle offsets, handle columns, handle old_hashes, handle out) {
  Call call("refine_hashes", context);
  const Pattern graph = pattern_view(call, offsets, columns);
  call.launch(RefineHashes{graph, call.vector<const int64_t>("old_hashes", old_hashes, graph.rows),
                           call.vector<int64_t>("out", out, graph.rows)});
}

void svm_path(handle context, handle squares, double gamma, handle rows, handle signs,
              handle penalties, handle decisions) {
  Call call("svm_path", context);
  const auto out = call.matrix<double>("decisions", decisions);
  const int64_t count = call.length("rows", rows);
  call.require(count <= out.columns, "there are more rows than samples");
  call.launch(SvmPath{call.matrix<const float>("squares", squares, out.columns, out.columns), gamma,
                      call.vector<const int64_t>("rows", rows, count),
                      call.vector<const double>("signs", signs, count), count,
                      call.vector<const double>("penalties", penalties, out.rows), out});
}

// `arrays` is (values, bias, scale, counts, moments).
template <class T>
NormalizedLayer<T> layer_view(Call& call, const sequence& arrays, double epsilon) {
  const auto values = call.matrix<const T>("values", arrays[0]);
  return {values,
          call.vector<const T>("bias", arrays[1], values.columns),
          call.vector<const T>("scale", arrays[2], values.columns),
          call.vector<const int64_t>("counts", arrays[3], values.rows),
          epsilon,
          call.matrix<double>("moments", arrays[4], 2, values.columns)};
}

void normalize(handle context, sequence layer, double epsilon, handle shift, handle out) {
  Call call("normalize", context);
  call.with_real_type(out, [&](auto real) {
    using T = decltype(real);
    const NormalizedLayer<T> view = layer_view<T>(call, layer, epsilon);
    const int64_t n = view.values.rows, d = view.values.columns;
    call.launch(Normalize<T>{view, call.vector<const T>("shift", shift, d),
                             call.matrix<T>("out", out, n, d)});
  });
}

void normalize_gradient(handle context, sequence layer, double epsilon, handle upstream,
                        handle of_values, handle of_parameters) {
  Call call("normalize_gradient", context);
  call.with_real_type(upstream, [&](auto real) {
    using T = decltype(real);
    const NormalizedLayer<T> view = layer_view<T>(call, layer, epsilon);
    const int64_t n = view.values.rows, d = view.values.columns;
    call.launch(NormalizeGradient<T>{view, call.matrix<const T>("upstream", upstream, n, d),
                                     call.matrix<T>("of_values", of_values, n, d),
                                     call.matrix<T>("of_parameters", of_parameters, 3, d)});
  });
}

void relu_gradients(handle context, handle result, handle upstream, handle of_values,
                    handle of_bias) {
  Call call("relu_gradients", context);
  call.with_real_type(result, [&](auto real) {
    using T = decltype(real);
    const auto kept = call.matrix<const T>("result", result);
    const int64_t n = kept.rows, d = kept.columns;
    call.launch(ReluGradients<T>{kept, call.matrix<const T>("upstream", upstream, n, d),
                                 call.matrix<T>("of_values", of_values, n, d),
                                 call.vector<T>("of_bias", of_bias, d)});
  });
}

}  // namespace

void bind_graphs(py::module_& module) {
  GCLFAST_BIND(color_rows, "matrix", "out");
  GCLFAST_BIND(refine_colors, "offsets", "columns", "old_colors", "out", "out_offsets",
               "out_columns");
  GCLFAST_BIND(refine_hashes, "offsets", "columns", "old_hashes", "out");
  GCLFAST_BIND(svm_path, "squares", "gamma", "rows", "signs", "penalties", "decisions");
  GCLFAST_BIND(normalize, "layer", "epsilon", "shift", "out");
  GCLFAST_BIND(normalize_gradient, "layer", "epsilon", "upstream", "of_values", "of_parameters");
  GCLFAST_BIND(relu_gradients, "result", "upstream", "of_values", "of_bias");
}

}  // namespace gclfast
