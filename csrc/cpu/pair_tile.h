// A tile of pairs computes its inner products, and turns its gradient weights into gradients.
#pragma once

#include "cpu/runtime.h"
#include "cpu/tile.h"
#include "cpu/vector_math.h"

namespace gclfast::GCLFAST_ISA {

constexpr int64_t kLargestTile = 256;

// Chooses smaller tiles where the largest would leave threads idle. Shares must all cut the same
// tiles, whatever their own thread counts.
inline int64_t tile_edge(const Context& context, int64_t n) {
  int64_t edge = kLargestTile;
  const int workers = context.share.count > 1 ? 2 * context.share.count : context.threads;
  while (edge > 64 && n < 4 * edge * workers) edge /= 2;
  return edge;
}

// The products see this matrix as (x - center) * scale. The center may be null.
template <class T>
struct Rows {
  Matrix<const T> x;
  const T* center;
  T scale;
};

// Says which lanes of a row of a tile are pairs: not padding, and not a row with itself.
template <class T>
class RowLanes {
 public:
  RowLanes(const Tile& tile, int64_t i) : RowLanes(tile.width, tile.top + i - tile.left) {}

  GCLFAST_INLINE Vector<T> keep(int64_t j, Vector<T> value, T otherwise = 0) const {
    if (__builtin_expect(all_, 1)) return value;
    const Vector<T> column = lane_numbers<T>() + T(int(j));
    value = column < width_ ? value : splat(otherwise);
    return column != self_ ? value : splat(otherwise);
  }

 private:
  RowLanes(int64_t width, int64_t self)
      : width_(T(width)),
        self_(T(self)),
        all_((self < 0 || self >= width) && width % kLanes<T> == 0) {}

  T width_, self_;
  bool all_;
};

// This holds one value for each column of a tile, padded with zeros to whole vectors.
template <class T>
struct ColumnValues {
  alignas(64) T values[kLargestTile];

  explicit ColumnValues(const Tile& tile, T value = 0) {
    for (int64_t j = 0; j < tile.width; j += kLanes<T>) store(values + j, splat(value));
  }
  template <class Source>
  ColumnValues(const Tile& tile, const Source* source) : ColumnValues(tile) {
    for (int64_t j = 0; j < tile.width; ++j) values[j] = T(source[tile.left + j]);
  }

  GCLFAST_INLINE Vector<T> at(int64_t j) const { return load(values + j); }
  GCLFAST_INLINE void add(int64_t j, Vector<T> value) { store(values + j, at(j) + value); }

  // Moves the sums to their columns of `totals`.
  void flush(const Tile& tile, double* totals) {
    for (int64_t j = 0; j < tile.width; ++j) totals[tile.left + j] += values[j];
    memset(values, 0, tile.width * sizeof(T));
  }
};

// Returns whether column sums are due to be flushed: long sums of a few repeated values drift in T.
inline bool ends_run(const Tile& tile, int64_t i) { return i % 32 == 31 || i + 1 == tile.height; }

// A tile works in one worker's scratch. Wide inputs pass through in chunks of columns, so that the
// scratch is bounded and stays in L2.
template <class T>
class PairTile {
 public:
  static int64_t elements(int64_t edge, int64_t width) {
    const int64_t stride = chunk_stride(width);
    return edge * (padded(edge) + 2 * stride + kWidth) + stride * padded(edge);
  }

  PairTile(T* scratch, int64_t edge, const Tile& tile, Rows<T> top, Rows<T> left)
      : tile_(tile),
        top_(top),
        left_(left),
        width_(top.x.columns),
        stride_(chunk_stride(width_)),
        pair_stride_(padded(edge)),
        pairs_(scratch),
        top_rows_(pairs_ + edge * pair_stride_),
        left_rows_(top_rows_ + edge * stride_),
        panel_(left_rows_ + edge * stride_),
        left_columns_(panel_ + edge * kWidth) {}

  // Returns row i of the tile, which first holds its inner products, and then whatever the caller
  // makes of them.
  T* operator[](int64_t i) const { return pairs_ + i * pair_stride_; }

  // Returns column k of the tile's left rows, after `transpose_left`.
  T* left_column(int64_t k) const { return left_columns_ + k * pair_stride_; }

  void transpose_left(int64_t first, int64_t span) {
    pack(left_, tile_.left, tile_.width, first, span, left_rows_);
    for (int64_t j = 0; j < tile_.width; j += kLanes<T>) {
      for (int64_t k = 0; k < span; k += kLanes<T>) {
        transpose_square(left_rows_ + j * stride_ + k, stride_, left_column(k) + j, pair_stride_);
      }
    }
  }

  void multiply() {
    for (int64_t first = 0; first < width_; first += kChunk) {
      const int64_t span = lesser(kChunk, width_ - first);
      pack(top_, tile_.top, tile_.height, first, span, top_rows_);
      transpose_left(first, span);
      const int64_t next = first + span, next_span = lesser(kChunk, width_ - next);
      Lookahead ahead[2];
      if (next_span > 0) {
        ahead[0] = Lookahead(top_.x.block(tile_.top, next, tile_.height, next_span));
        ahead[1] = Lookahead(left_.x.block(tile_.left, next, tile_.width, next_span));
      }
      for (int64_t j = 0; j < tile_.width; j += kWidth) {
        const int64_t columns = lesser(kWidth, tile_.width - j);
        multiply_panel<T>({top_rows_, stride_, 1},
                          {left_column(0) + j, span, columns, pair_stride_},
                          {pairs_ + j, tile_.height, columns, pair_stride_}, first > 0,
                          ahead[ahead[0].rows <= 0]);
      }
    }
  }

  // With G in the tile, row i of `top_gradient` gains (G left)[i] - row_sums[i] top[i], and the
  // left rows likewise by the transpose. Null sums count as 0; an absent gradient is skipped.
  void add_gradients(Matrix<T> top_gradient, const T* row_sums, Matrix<T> left_gradient,
                     const T* column_sums) {
    // This loop runs backwards, because the last chunk is still packed.
    for (int64_t first = (width_ - 1) / kChunk * kChunk; first >= 0; first -= kChunk) {
      const int64_t span = lesser(kChunk, width_ - first);
      if (first + span < width_) {
        pack(top_, tile_.top, tile_.height, first, span, top_rows_);
        pack(left_, tile_.left, tile_.width, first, span, left_rows_);
      }
      if (top_gradient.data) {
        add_gradient({pairs_, pair_stride_, 1}, left_rows_, tile_.width, top_rows_, row_sums,
                     top_gradient.block(tile_.top, first, tile_.height, span));
      }
      if (left_gradient.data) {
        add_gradient({pairs_, 1, pair_stride_}, top_rows_, tile_.height, left_rows_, column_sums,
                     left_gradient.block(tile_.left, first, tile_.width, span));
      }
    }
  }

 private:
  static constexpr int64_t kChunk = 512 / sizeof(T), kWidth = kPanelWidth<T>;

  // An odd number of cache lines between rows spreads them over the cache's sets.
  static int64_t padded(int64_t elements) {
    constexpr int64_t kLine = 64 / sizeof(T);
    return (ceil_div(elements, kLine) | 1) * kLine;
  }
  static int64_t chunk_stride(int64_t width) { return padded(lesser(width, kChunk)); }

  // Pads with zeros to whole vectors, in both directions.
  void pack(const Rows<T> rows, int64_t top, int64_t count, int64_t first, int64_t span,
            T* out) const {
    const int64_t stride = stride_, whole = span / kLanes<T> * kLanes<T>;
    Vector<T> center[kChunk / kLanes<T>] = {};
    for (int64_t k = 0; k < span && rows.center; k += kLanes<T>) {
      center[k / kLanes<T>] =
          load_first(rows.center + first + k, int(lesser<int64_t>(kLanes<T>, span - k)));
    }
    for (int64_t i = 0; i < count; ++i, out += stride) {
      const T* source = rows.x[top + i] + first;
      for (int64_t k = 0; k < whole; k += kLanes<T>) {
        store(out + k, (load(source + k) - center[k / kLanes<T>]) * rows.scale);
      }
      if (whole == span) continue;
      const Vector<T> tail = load_first(source + whole, int(span - whole));
      store(out + whole, (tail - center[whole / kLanes<T>]) * rows.scale);
    }
    memset(out, 0, (round_up(count, kLanes<T>) - count) * stride * sizeof(T));
  }

  void add_gradient(LeftOperand<T> gradient_weights, const T* others, int64_t depth, const T* own,
                    const T* sums, Matrix<T> out) const {
    for (int64_t k = 0; k < out.columns; k += kWidth) {
      const int64_t columns = lesser(kWidth, out.columns - k);
      Lookahead ahead(out.block(0, k, out.rows, columns));
      multiply_panel<T>(gradient_weights, {others + k, depth, columns, stride_},
                        {panel_, out.rows, columns, kWidth}, false, ahead);
      for (int64_t i = 0; i < out.rows; ++i) {
        const T *product = panel_ + i * kWidth, *row = own + i * stride_ + k,
                sum = sums ? sums[i] : 0;
        T* target = out[i] + k;
        int64_t c = 0;
        for (; c + kLanes<T> <= columns; c += kLanes<T>) {
          store(target + c, load(target + c) + (load(product + c) - sum * load(row + c)));
        }
        for (; c < columns; ++c) target[c] += product[c] - sum * row[c];
      }
    }
  }

  const Tile tile_;
  const Rows<T> top_, left_;
  const int64_t width_, stride_, pair_stride_;
  T *const pairs_, *const top_rows_, *const left_rows_, *const panel_, *const left_columns_;
};

}  // namespace gclfast::GCLFAST_ISA
