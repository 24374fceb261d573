// The module _gclfast_cpu has the shared kernels, plus those that CUDA has in another form.
#include "bindings/info_nce.h"
#include "bindings/pairwise.h"
#include "bindings/sparse.h"
#include "common/moments_jobs.h"
#include "cpu/isa.h"
#include "cpu/rows_jobs.h"
#include "cpu/runtime.h"
#include "cpu/sorted_jobs.h"
#include "cpu/transpose_jobs.h"
#include "cpu/trees_jobs.h"

namespace gclfast {

const DlDevice kModuleDevice = kDlCpu;

namespace {

using py::handle;
using py::sequence;

void gram(handle context, handle x, handle y, handle shift_scale, bool within, bool between,
          handle out) {
  Call call("gram", context);
  call.with_storage_type(x, [&](auto real) {
    using T = decltype(real);
    const auto left = call.matrix<const T>("x", x);
    const auto right = call.optional_matrix<const T>("y", y, left.rows);
    const int64_t m = left.columns + right.columns;
    call.launch(Gram<T>{left,
                        right,
                        call.matrix<const double>("shift_scale", shift_scale, kShiftScaleRows, m),
                        {within, between},
                        call.matrix<double>("out", out, m, m)});
  });
}

void product(handle context, handle x, handle y, handle shift_scale, handle right, handle out,
             handle rest) {
  Call call("product", context);
  call.with_storage_type(x, [&](auto real) {
    using T = decltype(real);
    const auto first = call.matrix<const T>("x", x);
    const auto second = call.optional_matrix<const T>("y", y, first.rows);
    const int64_t m = first.columns + second.columns;
    const auto factor = call.matrix<const Real<T>>("right", right, m);
    const auto others = call.optional_matrix<T>("rest", rest, first.rows);
    call.require(others.columns < factor.columns, "out has no columns");
    call.launch(Product<T>{
        first, second,
        call.optional_matrix<const double>("shift_scale", shift_scale, kShiftScaleRows, m), factor,
        call.matrix<T>("out", out, first.rows, factor.columns - others.columns), others});
  });
}

void cross_product(handle context, handle left, handle right, handle out) {
  Call call("cross_product", context);
  call.with_storage_type(left, [&](auto real) {
    using T = decltype(real);
    const auto a = call.matrix<const T>("left", left);
    const auto b = call.matrix<const T>("right", right, a.rows);
    call.launch(CrossProduct<T>{a, b, call.matrix<double>("out", out, a.columns, b.columns)});
  });
}

void transposed_product(handle context, sequence left, handle right, handle out) {
  Call call("transposed_product", context);
  call.with_storage_type(right, [&](auto stored) {
    using S = decltype(stored);
    const auto matrix = sparse_view<Real<S>>(call, left);
    const auto dense = call.matrix<const S>("right", right, matrix.rows);
    call.launch(TransposedProduct<S>{
        matrix, dense, call.matrix<Real<S>>("out", out, sparse_width(left), dense.columns)});
  });
}

void repair_median(handle context, sequence side, handle squares, handle median) {
  Call call("repair_median", context);
  call.with_real_type(median, [&](auto real) {
    using T = decltype(real);
    call.launch(RepairMedian<T>{side_view<T>(call, side), call.matrix<const T>("squares", squares),
                                call.vector<T>("median", median, 1)});
  });
}

void smallest_squares(handle context, sequence side, handle smallest) {
  Call call("smallest_squares", context);
  call.with_real_type(smallest, [&](auto real) {
    using T = decltype(real);
    const Side<T> view = side_view<T>(call, side);
    call.launch(SmallestSquares<T>{view, call.vector<T>("smallest", smallest, view.x.rows)});
  });
}

void sum_pairs(handle context, sequence x, sequence y, int kernel, handle sums, handle masses) {
  Call call("sum_pairs", context);
  call.with_real_type(x[0], [&](auto real) {
    using T = decltype(real);
    const auto out = call.matrix<double>("sums", sums, kPairSums);
    call.launch(SumPairs<T>{side_view<T>(call, x, out.columns), side_view<T>(call, y, out.columns),
                            pair_kernel(call, kernel), out,
                            call.optional_vector<const T>("masses", masses, out.columns)});
  });
}

void pair_gradients(handle context, sequence x, sequence y, int kernel, handle weights,
                    handle x_gradient, handle y_gradient, handle masses) {
  Call call("pair_gradients", context);
  call.with_real_type(x[0], [&](auto real) {
    using T = decltype(real);
    const Side<T> first = side_view<T>(call, x), second = side_view<T>(call, y, first.x.rows);
    const int64_t n = first.x.rows;
    call.launch(
        PairGradients<T>{first, second, pair_kernel(call, kernel), weights_view(call, weights),
                         call.optional_matrix<T>("x_gradient", x_gradient, n, first.x.columns),
                         call.optional_matrix<T>("y_gradient", y_gradient, n, second.x.columns),
                         call.optional_vector<const T>("masses", masses, n)});
  });
}

void sum_info_nce(handle context, sequence state, std::pair<int, int> sides) {
  Call call("sum_info_nce", context);
  call.with_real_type(state[0], [&](auto real) {
    using T = decltype(real);
    call.launch(SumInfoNce<T>{InfoNceState<T>(call, state).between(sides)});
  });
}

void info_nce_gradients(handle context, sequence state, std::pair<int, int> sides, handle weights,
                        handle sums, sequence gradients) {
  Call call("info_nce_gradients", context);
  call.with_real_type(state[0], [&](auto real) {
    using T = decltype(real);
    InfoNceState<T> own(call, state);
    const auto [top, left] = sides;
    call.launch(InfoNceGradients<T>{own.between(sides), own.weights(weights), own.sums(sums, top),
                                    own.sums(sums, left), own.gradient(gradients, top),
                                    own.gradient(gradients, left)});
  });
}

void sorted_sums(handle context, handle x, handle y, handle orders, handle masses, bool unbiased,
                 handle totals, handle gradients) {
  Call call("sorted_sums", context);
  const auto variables = call.matrix<const double>("x", x);
  const int64_t count = variables.rows, n = variables.columns;
  call.require(n <= INT32_MAX, "there are too many samples");
  const auto partners = call.matrix<const double>("y", y, kAnySize, n);
  call.require(partners.rows == 1 || partners.rows == count, "y needs one row, or those of x");
  call.launch(SortedSums{
      variables, partners, call.matrix<const int64_t>("orders", orders, partners.rows, n),
      call.optional_vector<const double>("masses", masses, n), unbiased,
      call.matrix<double>("totals", totals, count, kSortedTotals),
      call.optional_matrix<double>("gradients", gradients, kSortedGradients * count, n)});
}

void transpose(handle context, handle x, handle origin, handle out) {
  Call call("transpose", context);
  call.with_real_type(x, [&](auto real) {
    using T = decltype(real);
    const auto rows = call.matrix<const T>("x", x);
    call.launch(Transpose<T>{rows, call.optional_vector<const T>("origin", origin, rows.columns),
                             call.matrix<T>("out", out, rows.columns, rows.rows)});
  });
}

// `out` is (starts, ends, columns, values). Returns whether the entries had room.
bool compress(handle context, handle x, int64_t per_row, sequence out) {
  Call call("compress", context);
  int64_t overflow = 0;
  call.with_real_type(x, [&](auto real) {
    using T = decltype(real);
    const auto rows = call.matrix<const T>("x", x);
    const int64_t n = rows.rows, capacity = n * per_row + rows.columns;
    call.launch(Compress<T>{
        rows,
        per_row,
        call.vector<int64_t>("starts", out[0], n),
        {call.vector<int64_t>("ends", out[1], n), call.vector<int32_t>("columns", out[2], capacity),
         call.vector<T>("values", out[3], capacity)},
        &overflow});
  });
  return !overflow;
}

void keep_best(handle context, handle scores, bool by_columns, bool distinct, handle rows,
               handle names, handle best, handle others) {
  Call call("keep_best", context);
  const auto found = call.matrix<const float>("scores", scores);
  const auto kept = call.matrix<float>("best", best);
  const int64_t lines = by_columns ? found.columns : found.rows;
  const int64_t* places = call.vector<const int64_t>("rows", rows, lines);
  for (int64_t i = 0; i < lines; ++i) {
    call.require(0 <= places[i] && places[i] < kept.rows, "a row is out of range");
  }
  call.launch(
      KeepBest{by_columns, distinct, found, places,
               call.vector<const int64_t>("names", names, found.rows + found.columns - lines), kept,
               call.matrix<int64_t>("others", others, kept.rows, kept.columns)});
}

// The caller vouches for the indices.
void pair_products(handle context, handle x, handle rows, handle others, handle out) {
  Call call("pair_products", context);
  const auto partners = call.matrix<const int64_t>("others", others);
  call.launch(PairProducts{call.matrix<const float>("x", x),
                           call.vector<const int64_t>("rows", rows, partners.rows), partners,
                           call.matrix<float>("out", out, partners.rows, partners.columns)});
}

// `trees` is (column, threshold, children, missing_child, roots). They may come from a file.
void find_leaves(handle context, handle x, sequence trees, handle leaves) {
  Call call("find_leaves", context);
  const auto rows = call.matrix<const float>("x", x);
  const int64_t nodes = call.length("column", trees[0]), count = call.length("roots", trees[4]);
  const FindLeaves job{rows,
                       call.vector<const int64_t>("column", trees[0], nodes),
                       call.vector<const double>("threshold", trees[1], nodes),
                       call.matrix<const int64_t>("children", trees[2], nodes, 2),
                       call.vector<const int64_t>("missing_child", trees[3], nodes),
                       call.vector<const int64_t>("roots", trees[4], count),
                       call.matrix<int64_t>("leaves", leaves, rows.rows, count)};
  const auto within = [](int64_t first, int64_t index, int64_t end) {
    return first <= index && index < end;
  };
  bool sound = true;
  for (int64_t tree = 0; tree < count; ++tree) sound &= within(0, job.roots[tree], nodes);
  // No child comes before its parent, so every walk ends.
  for (int64_t node = 0; node < nodes; ++node) {
    sound &= within(0, job.column[node], rows.columns) && within(0, job.missing_child[node], 2) &&
             within(node, job.children[node][0], nodes) &&
             within(node, job.children[node][1], nodes);
  }
  call.require(sound, "the trees are damaged, or read other columns");
  call.launch(job);
}

double peak_loop(handle context, bool in_double, int64_t steps) {
  Call call("peak_loop", context);
  double operations = 0;
  in_double ? call.launch(PeakLoop<double>{steps, &operations})
            : call.launch(PeakLoop<float>{steps, &operations});
  return operations;
}

py::dict supported_isas() {
  py::dict codes;
  for (int isa = 0; isa < kIsaCount; ++isa) {
    if (isa_supported(isa)) codes[kIsaNames[isa]] = isa;
  }
  return codes;
}

}  // namespace

PYBIND11_MODULE(_gclfast_cpu, module) {
  bind_shared(module);
  bind_graphs(module);
  bind_minibatch(module);
  module.attr("cuda_note") = GCLFAST_CUDA_NOTE;
  module.def("supported_isas", supported_isas);
  module.def("bfloat16_supported", bfloat16_supported);
  module.def("bfloat16_is_faster", bfloat16_is_faster);
  module.def("use_thread_pool",
             [](uintptr_t start) { use_thread_pool(reinterpret_cast<StartTeam>(start)); });
  module.def("advise_huge_pages", [](uintptr_t address, int64_t bytes) {
    advise_huge_pages(reinterpret_cast<void*>(address), bytes);
  });
  GCLFAST_BIND(peak_loop, "in_double", "steps");
  GCLFAST_BIND(repair_median, "side", "squares", "median");
  GCLFAST_BIND(smallest_squares, "side", "smallest");
  GCLFAST_BIND(sum_pairs, "x", "y", "kernel", "sums", "masses");
  GCLFAST_BIND(pair_gradients, "x", "y", "kernel", "weights", "x_gradient", "y_gradient", "masses");
  GCLFAST_BIND(sorted_sums, "x", "y", "orders", "masses", "unbiased", "totals", "gradients");
  GCLFAST_BIND(sum_info_nce, "state", "sides");
  GCLFAST_BIND(info_nce_gradients, "state", "sides", "weights", "sums", "gradients");
  GCLFAST_BIND(transpose, "x", "origin", "out");
  GCLFAST_BIND(compress, "x", "per_row", "out");
  GCLFAST_BIND(keep_best, "scores", "by_columns", "distinct", "rows", "names", "best", "others");
  GCLFAST_BIND(pair_products, "x", "rows", "others", "out");
  GCLFAST_BIND(find_leaves, "x", "trees", "leaves");
  GCLFAST_BIND(gram, "x", "y", "shift_scale", "within", "between", "out");
  GCLFAST_BIND(product, "x", "y", "shift_scale", "right", "out", "rest");
  GCLFAST_BIND(cross_product, "left", "right", "out");
  GCLFAST_BIND(transposed_product, "left", "right", "out");
}

}  // namespace gclfast
