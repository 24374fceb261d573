// This small matrix product computes its operands as they are loaded. Minibatches use it in place
// of cuBLAS, which would need a launch to prepare each operand and one to finish the result.
#pragma once

#include "cuda/device.cuh"

#if defined(__CUDACC__)
#define GCLFAST_UNROLL_BY(count) GCLFAST_PRAGMA(unroll count)
#else
#define GCLFAST_UNROLL_BY(count)
#endif

namespace gclfast {

// Says which of an operand's two indices runs through adjacent memory.
enum class Adjacent { kDepth, kLine };

// A block computes kRows x kColumns entries, and each of its threads kOwnRows x kOwnColumns.
template <class T, class Total = T>
struct ProductTile {
  static constexpr int kRows = 32, kColumns = 64, kDepth = 32, kOwnRows = 2, kOwnColumns = 4;
  static_assert(kRows * kColumns == Block::kThreads * kOwnRows * kOwnColumns);

  static int64_t blocks(int64_t height, int64_t width) {
    return ceil_div(height, kRows) * ceil_div(width, kColumns);
  }

  const int height, width;  // This is the size of the whole result.
  const int top, left;      // This block's tile starts here, possibly below the result.
  Total totals[kOwnRows][kOwnColumns] = {};

  GCLFAST_DEVICE ProductTile(int64_t rows, int64_t columns)
      : height(int(rows)),
        width(int(columns)),
        top(blockIdx.x / int(ceil_div(columns, kColumns)) * kRows),
        left(blockIdx.x % int(ceil_div(columns, kColumns)) * kColumns) {}

  GCLFAST_DEVICE bool exists() const { return top < height; }
  // These two return where this thread's entry (r, c) lies in the result. Past an edge they repeat
  // the last one.
  GCLFAST_DEVICE int row(int r) const { return lesser(top + own_top() + r, height - 1); }
  GCLFAST_DEVICE int column(int c) const { return lesser(left + own_left() + c, width - 1); }

  // These two return the one row, or column, that this thread stages of an operand with
  // Adjacent::kLine.
  GCLFAST_DEVICE int staged_row() const {
    return lesser(top + int(threadIdx.x % kRows), height - 1);
  }
  GCLFAST_DEVICE int staged_column() const {
    return lesser(left + int(threadIdx.x % kColumns), width - 1);
  }

  // Adds the sum over k in [begin, end) of term(of_row(i, k), of_column(j, k), r, c) to each entry
  // (i, j). A term of two zeros must be 0. Runs of kDepth terms are summed in T.
  template <Adjacent OfRow, Adjacent OfColumn, class Row, class Column, class Term>
  GCLFAST_DEVICE void add(int begin, int end, Row of_row, Column of_column, Term term) {
    __shared__ Staged<kRows> rows;
    __shared__ Staged<kColumns> columns;
    for (int first = begin; first < end; first += kDepth) {
      stage<OfRow>(rows, top, height, first, end, of_row);
      stage<OfColumn>(columns, left, width, first, end, of_column);
      __syncthreads();  // The operands are staged.
      T sums[kOwnRows][kOwnColumns] = {};
      GCLFAST_UNROLL_BY(8)
      for (int k = 0; k < kDepth; ++k) {
        const T *a = rows.values[k] + own_top(), *b = columns.values[k] + own_left();
        for_each_own([&](int r, int c) { sums[r][c] += term(a[r], b[c], r, c); });
      }
      for_each_own([&](int r, int c) { totals[r][c] += sums[r][c]; });
      __syncthreads();  // The operands are free.
    }
  }

  template <Adjacent OfRow, Adjacent OfColumn, class Row, class Column>
  GCLFAST_DEVICE void add_product(int begin, int end, Row of_row, Column of_column) {
    add<OfRow, OfColumn>(begin, end, of_row, of_column, [](T a, T b, int, int) { return a * b; });
  }

  // Calls write(i, j, total) for each of this thread's entries of the result.
  template <class Write>
  GCLFAST_DEVICE void store(Write write) const {
    for_each_own([&](int r, int c) {
      const int i = top + own_top() + r, j = left + own_left() + c;
      if (i < height && j < width) write(i, j, totals[r][c]);
    });
  }

  template <class Visit>
  GCLFAST_DEVICE static void for_each_own(Visit visit) {
    for_each_entry<kOwnRows, kOwnColumns>(visit);
  }

 private:
  // The padding spreads a line over the banks, and keeps 16-byte reads aligned.
  template <int Lines>
  struct alignas(16) Staged {
    T values[kDepth][Lines + 4];
  };

  static constexpr int kThreadsAcross = kColumns / kOwnColumns;
  GCLFAST_DEVICE static int own_top() { return threadIdx.x / kThreadsAcross * kOwnRows; }
  GCLFAST_DEVICE static int own_left() { return threadIdx.x % kThreadsAcross * kOwnColumns; }

  template <Adjacent Order, int Lines, class Operand>
  GCLFAST_DEVICE static void stage(Staged<Lines>& staged, int first_line, int lines, int first,
                                   int end, Operand operand) {
    GCLFAST_UNROLL
    for (int turn = 0; turn < Lines * kDepth / Block::kThreads; ++turn) {
      const int slot = turn * Block::kThreads + threadIdx.x;
      const int line = Order == Adjacent::kLine ? slot % Lines : slot / kDepth;
      const int k = Order == Adjacent::kLine ? slot / Lines : slot % kDepth;
      const bool inside = first_line + line < lines && first + k < end;
      staged.values[k][line] = inside ? operand(first_line + line, first + k) : T(0);
    }
  }
};

}  // namespace gclfast
