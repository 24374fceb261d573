// Copies blocks of the input into the layouts of the tile product, applying a frame on the way.
#pragma once

#include "common/frame.h"
#include "cpu/runtime.h"
#include "cpu/tile.h"

namespace gclfast::GCLFAST_ISA {

// A matrix with its frame in the matrix's own type. An absent frame leaves the values unchanged.
template <class T>
class FramedMatrix {
 public:
  FramedMatrix(Matrix<const T> values, Frame frame, int64_t first_frame_column)
      : values(values), frame_(kResidual + 1, values.columns) {
    for (int row = kShift; row <= kResidual; ++row) {
      for (int64_t j = 0; j < round_up(values.columns, kLanes<T>); ++j) {
        const bool given = frame.data && j < values.columns;
        frame_[row][j] = given ? T(frame[row][first_frame_column + j]) : T(row == kScale);
      }
    }
  }

  // Writes whole vectors: `column` is a multiple of kLanes, and the last one is padded with zeros.
  GCLFAST_INLINE void copy_row(int64_t row, int64_t column, int64_t width, T* out) const {
    const T *source = values[row] + column, *shift = frame_[kShift] + column;
    const T *scale = frame_[kScale] + column, *residual = frame_[kResidual] + column;
    const auto put = [&](int64_t j, Vector<T> value) {
      store(out + j, framed(value, load(shift + j), load(scale + j), load(residual + j)));
    };
    int64_t j = 0;
    for (; j + kLanes<T> <= width; j += kLanes<T>) put(j, load(source + j));
    if (j < width) put(j, load_first(source + j, int(width - j)));
  }

  const Matrix<const T> values;

 private:
  Scratch<T> frame_;
};

// A block stored as panels of kPanelWidth columns, each of them contiguous.
template <class T>
struct Panels {
  T* data;
  int64_t rows, columns;

  // One spare row keeps the panels from mapping to the same cache sets.
  static int64_t elements(int64_t rows, int64_t columns) {
    return (rows + 1) * round_up(columns, kPanelWidth<T>);
  }
  T* row_of_panel(int64_t row, int64_t column) const {
    return data + column * (rows + 1) + row * kPanelWidth<T>;
  }
  // The panel that starts at `column`, a multiple of kPanelWidth.
  Matrix<const T> panel(int64_t column) const {
    const int64_t width = lesser<int64_t>(kPanelWidth<T>, columns - column);
    return {row_of_panel(0, column), rows, width, kPanelWidth<T>};
  }

  // Fills the rows [begin, end) from the block of `source` whose corner is (row, column).
  template <class Source>
  void fill(const Source& source, int64_t row, int64_t column, int64_t begin, int64_t end) const {
    constexpr int64_t kWidth = kPanelWidth<T>;
    for (int64_t i = begin; i < end; ++i) {
      int64_t j = 0;
      for (; j + kWidth <= columns; j += kWidth) {
        source.copy_row(row + i, column + j, kWidth, row_of_panel(i, j));
      }
      if (j < columns) source.copy_row(row + i, column + j, columns - j, row_of_panel(i, j));
    }
  }
};

// out = left panel, or +=, where the rows of `out` have no room beyond their last column.
template <class T>
void multiply_into(LeftOperand<T> left, Matrix<const T> panel, Matrix<T> out, bool accumulate,
                   Lookahead& lookahead) {
  if (out.columns % kLanes<T> == 0) return multiply_panel(left, panel, out, accumulate, lookahead);
  constexpr int64_t kRows = 24;
  alignas(64) T padded[kRows][kPanelWidth<T>];
  for (int64_t first = 0; first < out.rows; first += kRows) {
    const int64_t rows = lesser(kRows, out.rows - first);
    multiply_panel<T>({left.data + first * left.row_step, left.row_step, left.depth_step}, panel,
                      {padded[0], rows, out.columns, kPanelWidth<T>}, false, lookahead);
    for (int64_t i = 0; i < rows; ++i) {
      T* target = out[first + i];
      for (int64_t j = 0; j < out.columns; ++j) {
        target[j] = accumulate ? target[j] + padded[i][j] : padded[i][j];
      }
    }
  }
}

}  // namespace gclfast::GCLFAST_ISA
