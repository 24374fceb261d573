#include "cpu/tile.h"

#include "cpu/device.h"

namespace gclfast::GCLFAST_ISA {
namespace {

// This many steps of depth lie between two fetches of the lookahead.
constexpr int kStepsPerFetch = 4;

template <int Rows, int Vectors, class S, class T>
GCLFAST_INLINE void multiply_tile(LeftOperand<T> left, Matrix<const T> right, T* out,
                                  int64_t out_stride, bool accumulate, Lookahead& lookahead) {
  Vector<T> sums[Rows][Vectors] = {};
  const T *a = left.data, *b = right.data;
  const auto step = [&]() __attribute__((always_inline)) {
    Vector<T> row[Vectors];
    GCLFAST_UNROLL
    for (int v = 0; v < Vectors; ++v) row[v] = load(b + v * kLanes<T>);
    GCLFAST_UNROLL
    for (int i = 0; i < Rows; ++i) {
      const Vector<T> factor = splat(a[i * left.row_step]);
      GCLFAST_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[i][v] = multiply_add<S>(sums[i][v], factor, row[v]);
    }
    a += left.depth_step;
    b += right.stride;
  };
  int64_t remaining = right.rows;
  for (; remaining >= kStepsPerFetch && lookahead.rows > 0; remaining -= kStepsPerFetch) {
    lookahead.fetch_line();
    GCLFAST_NO_UNROLL
    for (int k = 0; k < kStepsPerFetch; ++k) step();
  }
  for (; remaining > 0; --remaining) step();

  GCLFAST_UNROLL
  for (int i = 0; i < Rows; ++i) {
    GCLFAST_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      T* target = out + i * out_stride + v * kLanes<T>;
      store(target, accumulate ? sums[i][v] + load(target) : sums[i][v]);
    }
  }
}

// Covers the rows with tiles of `Rows`, then what is left with lower tiles.
template <int Rows, int Vectors, class S, class T>
__attribute__((noinline)) void multiply_rows(LeftOperand<T> left, Matrix<const T> right,
                                             Matrix<T> out, bool accumulate, Lookahead& lookahead) {
  Lookahead ahead = lookahead;
  for (; out.rows >= Rows; out.rows -= Rows) {
    multiply_tile<Rows, Vectors, S>(left, right, out.data, out.stride, accumulate, ahead);
    left.data += Rows * left.row_step;
    out.data += Rows * out.stride;
  }
  lookahead = ahead;
  if constexpr (Rows > 1) {
    constexpr int kLower = Rows > 4 ? 4 : Rows / 2;
    if (out.rows > 0) multiply_rows<kLower, Vectors, S>(left, right, out, accumulate, lookahead);
  }
}

template <int Vectors, class S, class T>
void multiply_vectors(LeftOperand<T> left, Matrix<const T> right, Matrix<T> out, bool accumulate,
                      Lookahead& lookahead) {
  if constexpr (Vectors > 1) {
    if (right.columns <= (Vectors - 1) * kLanes<T>) {
      return multiply_vectors<Vectors - 1, S>(left, right, out, accumulate, lookahead);
    }
  }
  // A narrower tile needs more rows to keep enough multiply-adds in flight.
  constexpr int kRows = Vectors == kPanelVectors ? kTileRows : 8;
  multiply_rows<kRows, Vectors, S>(left, right, out, accumulate, lookahead);
}

}  // namespace

template <class T, class S>
void multiply_panel(LeftOperand<T> left, Matrix<const T> right, Matrix<T> out, bool accumulate,
                    Lookahead& lookahead) {
  multiply_vectors<kPanelVectors, S>(left, right, out, accumulate, lookahead);
}

template void multiply_panel(LeftOperand<float>, Matrix<const float>, Matrix<float>, bool,
                             Lookahead&);
template void multiply_panel(LeftOperand<double>, Matrix<const double>, Matrix<double>, bool,
                             Lookahead&);
template void multiply_panel<float, Bfloat16>(LeftOperand<float>, Matrix<const float>,
                                              Matrix<float>, bool, Lookahead&);

template <class T>
void execute(Cpu, const Context& context, const PeakLoop<T>& job) {
  constexpr int kChains = kTileRows * kPanelVectors;
  parallel_for(context, context.threads, [&](int64_t, int) {
    volatile T opaque = T(0.5);
    const Vector<T> factor = splat<T>(opaque), addend = splat<T>(opaque);
    Vector<T> chains[kChains];
    GCLFAST_UNROLL
    for (int c = 0; c < kChains; ++c) chains[c] = splat<T>(opaque);
    for (int64_t step = 0; step < job.steps; ++step) {
      GCLFAST_UNROLL
      for (int c = 0; c < kChains; ++c) chains[c] = chains[c] * factor + addend;
    }
    Vector<T> total{};
    GCLFAST_UNROLL
    for (int c = 0; c < kChains; ++c) total += chains[c];
    for (int lane = 0; lane < kLanes<T>; ++lane) opaque = total[lane];
  });
  *job.operations = 2.0 * kChains * kLanes<T> * job.steps * context.threads;
}

GCLFAST_KERNEL(PeakLoop);

}  // namespace gclfast::GCLFAST_ISA
