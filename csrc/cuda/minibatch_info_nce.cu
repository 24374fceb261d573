// These kernels compute the mean of InfoNCE in both directions, for a minibatch. Each view gets its
// own copy of the logits, so both read theirs by rows.
#include "common/info_nce.h"
#include "cuda/math.cuh"
#include "cuda/sides.cuh"
#include "cuda/tile.cuh"

namespace gclfast {

GCLFAST_KERNEL_ELSEWHERE(PrepareInfoNce);

namespace {

template <class T>
struct Logits {
  InfoNceViews<T> views;
  Matrix<T> out;
};

struct FillLogits {
  template <class T>
  static int64_t count(const Logits<T>& job) {
    return ProductTile<T>::blocks(job.out.rows, job.out.columns);
  }

  template <class T>
  GCLFAST_DEVICE static void apply(Block, const Logits<T>& job) {
    const InfoNceView<T>&x = job.views.x, &y = job.views.y;
    ProductTile<T> tile(job.out.rows, job.out.columns);
    tile.template add_product<Adjacent::kDepth, Adjacent::kDepth>(
        0, int(x.x.columns), [&](int i, int k) { return x.offsets[i][k]; },
        [&](int j, int k) { return y.offsets[j][k]; });
    tile.store([&](int i, int j, T product) {
      const T logit =
          info_nce_logit(product, T(job.views.scale()), T(x.rows[kTerm][i]), T(y.rows[kTerm][j]));
      job.out[i][j] = i == j ? T(2 * kNoLogit) : logit;
    });
  }
};

struct SoftmaxOfRow {
  template <class T>
  GCLFAST_DEVICE static void sum(Warp warp, const T* logits, Matrix<double> rows, int64_t i) {
    T maximum = T(kNoLogit), exp_sum = 0;
    GCLFAST_LANES(j, warp, 0, rows.columns) maximum = greater(maximum, logits[j]);
    maximum = warp.max(maximum);
    GCLFAST_LANES(j, warp, 0, rows.columns) exp_sum += softmax_term(logits[j], maximum);
    exp_sum = warp.sum(exp_sum);
    if (warp.rank() == 0) add_exp_sum(rows, i, maximum, exp_sum);
  }

  template <class T>
  GCLFAST_DEVICE static void apply(Warp warp, const MinibatchInfoNce<T>& job, int64_t i) {
    sum(warp, job.logits[i], job.finish.views.x.rows, i);
    sum(warp, job.logits[job.logits.columns + i], job.finish.views.y.rows, i);
    LossOfRow::apply(warp, job.finish, i);
  }
};

// A column of ones beside the offsets gives the row sums of G.
struct WeighOffsets {
  template <class T>
  static int64_t count(const MinibatchInfoNceGradient<T>& job) {
    return ProductTile<T>::blocks(job.finish.gradient.rows, job.finish.gradient.columns + 1);
  }

  template <class T>
  GCLFAST_DEVICE static void apply(Block, const MinibatchInfoNceGradient<T>& job) {
    const InfoNceView<T>&x = job.finish.views.x, &y = job.finish.views.y;
    const Matrix<T> gradient = job.finish.gradient;
    ProductTile<T> tile(gradient.rows, gradient.columns + 1);
    tile.template add_product<Adjacent::kDepth, Adjacent::kLine>(
        0, tile.height,
        [&](int i, int j) {
          return info_nce_weight<SoftmaxMath>(job.logits[i][j], T(x.rows[kMaxLogit][i]),
                                              T(y.rows[kMaxLogit][j]), T(1), T(1));
        },
        [&](int k, int j) { return k < gradient.columns ? y.offsets[j][k] : T(1); });
    tile.store([&](int i, int k, T total) {
      if (k < gradient.columns) gradient[i][k] = total;
      if (k == gradient.columns) job.finish.sums[i] = total;
    });
  }
};

struct FinishRows {
  template <class T>
  GCLFAST_INLINE static int64_t count(const MinibatchInfoNceGradient<T>& job) {
    return job.finish.gradient.rows;
  }

  template <class T>
  GCLFAST_DEVICE static void apply(Warp warp, const MinibatchInfoNceGradient<T>& job, int64_t i) {
    InfoNceGradientRow::apply(warp, job.finish, i);
  }
};

}  // namespace

template <class T>
void execute(Cuda, const Context& context, const MinibatchInfoNce<T>& job) {
  const InfoNceViews<T>& views = job.finish.views;
  const int64_t n = job.logits.columns;
  run(context, job.prepare);
  Sides<Logits<T>> logits = {};
  logits.add({views, job.logits.block(0, 0, n, n)});
  logits.add({views.swapped(), job.logits.block(n, 0, n, n)});
  launch_blocks<FillLogits>(context, logits);
  Cuda::each<SoftmaxOfRow>(context, job, n);
  Cuda::once<MeanLoss>(context, job.finish);
}

template <class T>
void execute(Cuda, const Context& context, const MinibatchInfoNceGradients<T>& sides) {
  launch_blocks<WeighOffsets>(context, sides);
  launch_warps<FinishRows>(context, sides);
}

GCLFAST_KERNEL(MinibatchInfoNce);
GCLFAST_KERNEL(MinibatchInfoNceGradients);

}  // namespace gclfast
