// These helpers walk a warp over its tile of a panel; panel_jobs.h defines the words.
//
// Indices within a panel fit in 32 bits. Whatever belongs to one row or column is loaded once for
// each tile, and a step reads its entries with 16-byte loads.
#pragma once

#include "cuda/device.cuh"
#include "cuda/panel_jobs.h"

namespace gclfast {

static_assert(kTileColumns == kLaneColumns * kWarpSize && kTallestTile == kWarpSize);

template <class T>
struct alignas(16) LaneRow {
  T values[kLaneColumns];

  GCLFAST_DEVICE T& operator[](int c) { return values[c]; }
  GCLFAST_DEVICE T operator[](int c) const { return values[c]; }
  GCLFAST_DEVICE static LaneRow& at(T* first) { return *reinterpret_cast<LaneRow*>(first); }
};

// This holds one lane's entries of a step.
// Masks have the bit r * kLaneColumns + c for entry (r, c).
template <class T>
using StepValues = LaneRow<T>[kStepRows<T>];

GCLFAST_DEVICE bool has_entry(unsigned mask, int r, int c) {
  return mask >> (r * kLaneColumns + c) & 1;
}

template <class T, class Visit>
GCLFAST_DEVICE void for_each_in_step(Visit visit) {
  for_each_entry<kStepRows<T>, kLaneColumns>(visit);
}

// A step is named by its first row, counted from the top of its tile.
template <class T>
struct PanelTile {
  const Panel panel;
  const int down, across;
  // These are the tile's first row and this lane's first column, within the panel.
  const int top, column;
  const int rows;

  GCLFAST_DEVICE PanelTile(const Panel& whole, int index)
      : panel(whole),
        down(index / whole.tiles_across()),
        across(index % whole.tiles_across()),
        top(down * whole.tile_rows),
        column(across * kTileColumns + Warp::rank() * kLaneColumns),
        rows(lesser(whole.tile_rows, whole.rows - top)) {}

  // Returns the same tile, for code that seldom runs. The compiler cannot see through the shuffle,
  // so it does not compute that code's addresses before the loop and hold them in registers.
  GCLFAST_DEVICE PanelTile afresh() const {
    return {panel, Warp::from_lane(down * panel.tiles_across() + across, 0)};
  }

  // Returns whether this lane's entry c of a row exists, and is not a row paired with itself.
  GCLFAST_DEVICE bool is_pair(int row, int c) const {
    const int existing = row < rows ? panel.columns - column : 0;
    const int itself = panel.diagonal() ? top + row - column : -1;
    return (c < existing) & (c != itself);
  }

  GCLFAST_DEVICE T* entry(const Matrix<T>& values, int row) const {
    return values.data + ((top + row) * int(values.stride) + column);
  }

  GCLFAST_DEVICE void load(const Matrix<T>& values, int step, StepValues<T>& out) const {
    GCLFAST_UNROLL
    for (int r = 0; r < kStepRows<T>; ++r) out[r] = LaneRow<T>::at(entry(values, step + r));
  }

  GCLFAST_DEVICE void store(const Matrix<T>& values, int step, const StepValues<T>& in) const {
    GCLFAST_UNROLL
    for (int r = 0; r < kStepRows<T>; ++r) LaneRow<T>::at(entry(values, step + r)) = in[r];
  }

  // These two return the rows of the data that a row of the tile, and a column of this lane, stand
  // for. Past the panel's edge they repeat the last one.
  GCLFAST_DEVICE int64_t data_row(int row) const { return panel.top + top + lesser(row, rows - 1); }
  GCLFAST_DEVICE int64_t data_column(int c) const {
    return panel.left + lesser(column + c, panel.columns - 1);
  }
};

// This holds a number for each row and each column of a tile. Lane r keeps that of row r.
template <class T>
struct LineValues {
  T kept = 0, row = 0, columns[kLaneColumns] = {};

  template <class OfRow, class OfColumn>
  GCLFAST_DEVICE void fill(const PanelTile<T>& tile, OfRow of_row, OfColumn of_column) {
    kept = T(of_row(tile.data_row(Warp::rank())));
    GCLFAST_UNROLL
    for (int c = 0; c < kLaneColumns; ++c) columns[c] = T(of_column(tile.data_column(c)));
  }

  template <class Stored>
  GCLFAST_DEVICE void read(const PanelTile<T>& tile, const Stored* of_rows,
                           const Stored* of_columns) {
    fill(tile, [=](int64_t i) { return of_rows[i]; }, [=](int64_t j) { return of_columns[j]; });
  }

  GCLFAST_DEVICE void start_row(int in_tile) { row = Warp::from_lane(kept, in_tile); }
};

// These are the masses of a tile's rows and columns. Without `Weighted`, they compile to nothing.
template <class T, bool Weighted>
struct TileMasses {
  LineValues<T> lines;

  GCLFAST_DEVICE TileMasses(const PanelTile<T>& tile, const T* masses) {
    if (Weighted) lines.read(tile, masses, masses);
  }
  GCLFAST_DEVICE void start_row(int in_tile) {
    if (Weighted) lines.start_row(in_tile);
  }
  GCLFAST_DEVICE T by_row(T value) const { return Weighted ? value * lines.row : value; }
  GCLFAST_DEVICE T by_column(T value, int c) const {
    return Weighted ? value * lines.columns[c] : value;
  }
  GCLFAST_DEVICE T by_both(T value, int c) const { return by_row(by_column(value, c)); }
};

// Sums each of a step's rows over the warp, and returns the sum of row `summed_row`. Lanes swap
// halves of their values, so all rows take little more shuffles than one would.
template <class T>
GCLFAST_DEVICE T sum_rows(T (&values)[kStepRows<T>]) {
  int count = kStepRows<T>;
  GCLFAST_UNROLL
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    const bool upper = Warp::rank() & distance;
    const int half = count / 2;
    if (half == 0) values[0] += Warp::across(values[0], distance);
    GCLFAST_UNROLL
    for (int r = 0; r < kStepRows<T> / 2; ++r) {
      if (r >= half) continue;
      const T low = values[r], high = values[r + half];
      values[r] = (upper ? high : low) + Warp::across(upper ? low : high, distance);
    }
    count = half;
  }
  return values[0];
}

template <class T>
GCLFAST_DEVICE int summed_row() {
  return Warp::rank() / (kWarpSize / kStepRows<T>);
}

// Writes one of `count` quantities to the partials.
template <class T>
struct PartialWriter {
  T *of_rows, *of_columns;

  GCLFAST_DEVICE void aim(const PanelTile<T>& tile, const Partials<T>& partials, int k, int count) {
    of_rows = partials.of_rows[tile.across * count + k] + tile.top;
    of_columns = partials.of_columns[tile.down * count + k] + tile.column;
  }

  // `value` is that of the step's row `summed_row`.
  GCLFAST_DEVICE void write_row(int step, T value) const {
    if (Warp::rank() % (kWarpSize / kStepRows<T>) == 0) of_rows[step + summed_row<T>()] = value;
  }
  GCLFAST_DEVICE void write_columns(const LaneRow<T>& values) const {
    LaneRow<T>::at(of_columns) = values;
  }
};

// Sums one quantity along a tile's rows and columns.
template <class T>
struct LineSums : PartialWriter<T> {
  T rows[kStepRows<T>] = {};
  LaneRow<T> columns = {};

  GCLFAST_DEVICE void add(int r, int c, T to_row, T to_column) {
    rows[r] = c == 0 ? to_row : rows[r] + to_row;
    columns[c] += to_column;
  }
  GCLFAST_DEVICE void add(int r, int c, T value) { add(r, c, value, value); }
  GCLFAST_DEVICE void finish_step(int step) { this->write_row(step, sum_rows(rows)); }
  GCLFAST_DEVICE void finish_tile() const { this->write_columns(columns); }
};

// Holding the registers down lets several blocks share a multiprocessor, so that some compute while
// others wait for the panel. Doubles need too many for that.
template <class Step, template <class> class Job, class T, int Blocks>
static __global__ void __launch_bounds__(kWarpsPerBlock* kWarpSize, sizeof(T) == 4 ? Blocks : 1)
    epilogue_kernel(Job<T> job) {
  const int index = blockIdx.x * kWarpsPerBlock + threadIdx.x / kWarpSize;
  if (index < job.panel.tiles()) Step::apply(Warp{}, job, index);
}

// A warp calls Step::apply(warp, job, tile) for each tile of the job's panel.
template <class Step, int Blocks = 3, template <class> class Job, class T>
void each_tile(const Context& context, const Job<T>& job) {
  launch(context, epilogue_kernel<Step, Job, T, Blocks>,
         ceil_div(job.panel.tiles(), kWarpsPerBlock), 1, kWarpsPerBlock * kWarpSize, job);
}

// A line is a row or a column of a panel, whose partials one warp adds up.
template <class T>
struct PanelLine {
  const bool is_row;
  const int place;  // This is its index in the panel.
  const int64_t i;  // This is its index in the data.
  const int tiles;

  // The rows are numbered before the columns.
  GCLFAST_DEVICE PanelLine(const Panel& panel, int64_t index)
      : is_row(index < panel.rows),
        place(int(is_row ? index : index - panel.rows)),
        i((is_row ? panel.top : panel.left) + place),
        tiles(is_row ? panel.tiles_across() : panel.tiles_down()) {}

  GCLFAST_DEVICE T partial(const Partials<T>& partials, int64_t tile, int k, int count) const {
    const int64_t row = tile * count + k;
    return is_row ? partials.of_rows[row][place] : partials.of_columns[row][place];
  }

  GCLFAST_DEVICE double sum(const Partials<T>& partials, int k = 0, int count = 1) const {
    double total = 0;
    GCLFAST_LANES(tile, Warp{}, 0, tiles) total += partial(partials, tile, k, count);
    return Warp::sum(total);
  }
};

}  // namespace gclfast
