// The module _gclfast_cuda has the shared kernels, plus those that the CPU has in another form.
#include "bindings/info_nce.h"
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
using py::sequence;

template <class T>
NarrowResults narrow_results(Call& call, handle out, int64_t block_rows, int64_t n, int64_t width) {
  const auto all = call.matrix<double>("out", out, kAnySize, n);
  call.require(width * sizeof(T) <= kNarrowBytes, "the input is too wide");
  call.require(all.rows % block_rows == 0, "out needs one block of rows for each split");
  return {all.rows / block_rows, all};
}

// Computes the sums if `weights` is None, and otherwise the gradients.
void narrow_pairs(handle context, sequence x, sequence y, int kernel, handle weights, handle out) {
  Call call("narrow_pairs", context);
  call.with_real_type(x[0], [&](auto real) {
    using T = decltype(real);
    const Side<T> a = side_view<T>(call, x), b = side_view<T>(call, y, a.x.rows);
    const int64_t n = a.x.rows, p = a.x.columns, q = b.x.columns;
    const PairKernel kind = pair_kernel(call, kernel);
    if (weights.is_none()) {
      call.launch(
          NarrowSums<T>{a, b, kind, narrow_results<T>(call, out, kPairSums, n, greater(p, q))});
    } else {
      call.launch(NarrowGradients<T>{a, b, kind, weights_view(call, weights),
                                     narrow_results<T>(call, out, p + q, n, greater(p, q))});
    }
  });
}

void narrow_info_nce(handle context, sequence state, std::pair<int, int> sides, bool gradients,
                     handle weights, handle out) {
  Call call("narrow_info_nce", context);
  call.with_real_type(state[0], [&](auto real) {
    using T = decltype(real);
    InfoNceState<T> own(call, state);
    const InfoNceViews<T> views = own.between(sides);
    const int64_t n = views.x.x.rows, d = views.x.x.columns;
    if (gradients) {
      call.launch(NarrowInfoNceGradients<T>{views, own.weights(weights),
                                            narrow_results<T>(call, out, d + 1, n, d)});
    } else {
      call.launch(NarrowInfoNceSums<T>{views, narrow_results<T>(call, out, 1, n, d)});
    }
  });
}

void add_chunks(handle context, handle chunks, handle total) {
  Call call("add_chunks", context);
  call.with_real_type(chunks, [&](auto real) {
    using T = decltype(real);
    const auto out = call.matrix<double>("total", total);
    const auto stacked = call.matrix<const T>("chunks", chunks, kAnySize, out.columns);
    call.require(stacked.rows % out.rows == 0, "the chunks must have the total's shape");
    call.launch(AddChunks<T>{stacked, out});
  });
}

}  // namespace

PYBIND11_MODULE(_gclfast_cuda, module) {
  bind_shared(module);
  bind_minibatch(module);
  bind_panels(module);
  module.attr("architectures") = GCLFAST_CUDA_ARCHITECTURES;
  module.attr("narrow_bytes") = kNarrowBytes;
  module.def("device_problem", device_problem);
  GCLFAST_BIND(narrow_pairs, "x", "y", "kernel", "weights", "out");
  GCLFAST_BIND(narrow_info_nce, "state", "sides", "gradients", "weights", "out");
  GCLFAST_BIND(add_chunks, "chunks", "total");
}

}  // namespace gclfast
