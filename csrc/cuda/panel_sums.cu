// This file has the forward epilogues of the distance and kernel statistics.
#include "cuda/panel_sides.cuh"

namespace gclfast {
namespace {

struct CenterRow {
  template <class T>
  GCLFAST_DEVICE static void apply(Warp warp, const CenterRows<T>& job, int64_t i) {
    const T scale = T(job.side.parameters[kSideScale]);
    GCLFAST_LANES(k, warp, 0, job.out.columns) {
      job.out[i][k] = i < job.side.x.rows ? centered_value(job.side, scale, i, k) : T(0);
    }
  }
};

struct SmallestOfTile {
  template <class T>
  GCLFAST_DEVICE static void apply(Warp warp, const PanelSmallest<T>& job, int index) {
    const PanelTile<T> tile(job.panel, index);
    FromProducts<T, true> x(tile, job.side, job.products);
    T least = INFINITY;
    for (int step = 0; step < tile.rows; step += kStepRows<T>) {
      x.load(step);
      x.prepare(step);
      for_each_in_step<T>([&](int r, int c) {
        if (tile.is_pair(step + r, c)) least = lesser(least, x.measures[r][c]);
      });
    }
    least = -warp.max(-least);
    if (warp.rank() == 0) job.smallest[index] = lesser(job.smallest[index], least);
  }
};

// This computes one input's pilot-shifted kernel values, and sums them.
template <class T, class Kernel, class Source>
struct Summed {
  Source source;
  const Kernel kernel;
  LineValues<T> shifts;
  LineSums<T> sums;

  GCLFAST_DEVICE Summed(const PanelTile<T>& tile, const SummedSide<T>& job)
      : source(tile, job.side, job.products), kernel(job.side.parameters) {
    shifts.read(tile, job.side.rows[kPilotShift], job.side.rows[kPilotShift]);
    sums.aim(tile, job.partials, 0, 1);
  }

  template <class Masses>
  GCLFAST_DEVICE T take(const PanelTile<T>& tile, const Masses& masses, int step, int r, int c) {
    if (c == 0) source.start_row(step + r);
    if (c == 0) shifts.start_row(step + r);
    const T whole = shifted(kernel.value(source.measure(r, c)), shifts.row, shifts.columns[c]);
    const T value = tile.is_pair(step + r, c) ? whole : T(0);
    sums.add(r, c, masses.by_column(value, c), masses.by_row(value));
    return value;
  }
};

template <class Kernel, class SourceOfY, bool HasMasses>
struct SumPanel {
  template <class T>
  GCLFAST_DEVICE static void apply(Warp warp, const PanelSums<T>& job, int index) {
    const PanelTile<T> tile(job.panel, index);
    Summed<T, Kernel, FromProducts<T, Kernel::kOfDistance>> x(tile, job.x);
    Summed<T, Kernel, SourceOfY> y(tile, job.y);
    TileMasses<T, HasMasses> masses(tile, job.masses);
    T totals[3] = {};
    GCLFAST_NO_UNROLL
    for (int step = 0; step < tile.rows; step += kStepRows<T>) {
      x.source.load(step);
      y.source.load(step);
      x.source.prepare(step);
      y.source.prepare(step);
      T xy = 0, xx = 0, yy = 0;
      for_each_in_step<T>([&](int r, int c) {
        if (c == 0) masses.start_row(step + r);
        const T a = x.take(tile, masses, step, r, c), b = y.take(tile, masses, step, r, c);
        xy += masses.by_both(a, c) * b;
        xx += masses.by_both(a, c) * a;
        yy += masses.by_both(b, c) * b;
      });
      x.sums.finish_step(step);
      y.sums.finish_step(step);
      totals[0] += xy;
      totals[1] += xx;
      totals[2] += yy;
    }
    x.sums.finish_tile();
    y.sums.finish_tile();
    GCLFAST_UNROLL
    for (int k = 0; k < 3; ++k) {
      const double total = warp.sum(double(totals[k]));
      if (warp.rank() == 0) job.tile_sums[3 * index + k] = total;
    }
  }
};

struct AddLineSums {
  template <class T>
  GCLFAST_DEVICE static void apply(Warp warp, const PanelSums<T>& job, int64_t index) {
    const Panel& panel = job.panel;
    const PanelLine<T> line(panel, index);
    const auto add = [&](double* sums, double value) {
      if (warp.rank() == 0) sums[line.i] += value;
    };
    add(job.x.row_sums, line.sum(job.x.partials));
    add(job.y.row_sums, line.sum(job.y.partials));
    if (!line.is_row || line.place % panel.tile_rows != 0) return;
    // The first row of some tiles also takes their products.
    const double* tile_sums = job.tile_sums + 3 * (line.place / panel.tile_rows * line.tiles);
    const auto products = [&](int k) {
      const double own = warp.rank() < line.tiles ? tile_sums[3 * warp.rank() + k] : 0;
      return warp.sum(own) * (panel.diagonal() ? 1 : 2);
    };
    add(job.cross_products, products(0));
    add(job.x.squares, products(1));
    add(job.y.squares, products(2));
  }
};

}  // namespace

template <class T>
void execute(Cuda, const Context& context, const CenterRows<T>& job) {
  Cuda::each<CenterRow>(context, job, job.out.rows);
}

template <class T>
void execute(Cuda, const Context& context, const PanelSmallest<T>& job) {
  each_tile<SmallestOfTile>(context, job);
}

// A panel on the diagonal holds both orders of its pairs, so its columns add nothing new.
template <class T>
void execute(Cuda, const Context& context, const PanelSums<T>& given) {
  const PanelSums<T> job = with_panel_first(given);
  launch_epilogue<SumPanel>(context, job);
  const Panel& panel = job.panel;
  Cuda::each<AddLineSums>(context, job, panel.rows + (panel.diagonal() ? 0 : panel.columns));
}

GCLFAST_KERNEL(CenterRows);
GCLFAST_KERNEL(PanelSmallest);
GCLFAST_KERNEL(PanelSums);

}  // namespace gclfast
