#include "bindings/sparse.h"

namespace gclfast {
namespace {

using py::handle;

template <class T>
Thinned<T> thinned_view(Call& call, const py::sequence& arrays, const Sparse<T>& source) {
  return {call.vector<int64_t>("out.ends", arrays[1], source.rows),
          call.vector<int32_t>("out.columns", arrays[2], source.capacity),
          call.vector<T>("out.values", arrays[3], source.capacity)};
}

void sparse_product(handle context, py::sequence left, handle right, handle bias, handle active,
                    handle partials, handle out, handle restart, double teleport) {
  Call call("sparse_product", context);
  const auto multiply = [&](auto in, auto result) {
    using In = decltype(in);
    using Out = decltype(result);
    using T = Real<In>;
    const Sparse<T> matrix = sparse_view<T>(call, left);
    const auto dense = call.matrix<const In>("right", right, sparse_width(left));
    const int64_t n = matrix.rows, d = dense.columns;
    call.require(bias.is_none() || !active.is_none(), "a bias needs `active`");
    call.launch(SparseProduct<In, Out>{
        matrix,
        dense,
        call.optional_vector<const T>("bias", bias, d),
        call.optional_matrix<int32_t>("active", active, n, ceil_div(d, 32)),
        call.optional_matrix<T>("partials", partials, matrix.capacity / kSparseChunk, d),
        call.matrix<Out>("out", out, n, d),
        call.optional_matrix<const T>("restart", restart, n, d),
        T(teleport),
    });
  };
  call.with_storage_type(right, [&](auto in) {
    call.is_bfloat16(out) ? multiply(in, in) : multiply(in, Real<decltype(in)>{});
  });
}

void drop_edges(handle context, py::sequence adjacency, uint64_t key, uint64_t threshold,
                handle inverse_roots, py::sequence out) {
  Call call("drop_edges", context);
  call.with_real_type(adjacency[3], [&](auto real) {
    using T = decltype(real);
    const Sparse<T> matrix = sparse_view<T>(call, adjacency);
    call.launch(
        DropEdges<T>{matrix, key, threshold,
                     call.vector<double>("inverse_roots", inverse_roots, sparse_width(adjacency)),
                     thinned_view(call, out, matrix)});
  });
}

void choose_columns(handle context, uint64_t key, int64_t hidden, handle keep) {
  Call call("choose_columns", context);
  const int64_t columns = call.length("keep", keep);
  call.require(0 <= hidden && hidden <= columns, "there are not so many columns to hide");
  call.launch(ChooseColumns{key, columns, hidden, call.vector<uint8_t>("keep", keep, columns)});
}

void keep_columns(handle context, py::sequence source, handle keep, py::sequence out) {
  Call call("keep_columns", context);
  call.with_real_type(source[3], [&](auto real) {
    using T = decltype(real);
    const Sparse<T> matrix = sparse_view<T>(call, source);
    call.launch(KeepColumns<T>{matrix,
                               call.vector<const uint8_t>("keep", keep, sparse_width(source)),
                               thinned_view(call, out, matrix)});
  });
}

}  // namespace

void bind_sparse(py::module_& module) {
  module.attr("sparse_chunk") = kSparseChunk;
  GCLFAST_BIND(sparse_product, "left", "right", "bias", "active", "partials", "out", "restart",
               "teleport");
  GCLFAST_BIND(drop_edges, "adjacency", "key", "threshold", "inverse_roots", "out");
  GCLFAST_BIND(choose_columns, "key", "hidden", "keep");
  GCLFAST_BIND(keep_columns, "source", "keep", "out");
}

}  // namespace gclfast
