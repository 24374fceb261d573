// This file has the backward epilogue of the distance and kernel statistics.
#include "cuda/panel_sides.cuh"

namespace gclfast {
namespace {

template <class T, class Kernel, class Source>
struct Weighted {
  const GradientSide<T>& job;
  Source source;
  typename Source::WeightSink sink;
  const Kernel kernel;
  const GradientCoefficients<T> weights;
  LineValues<T> shifts, remainders;

  GCLFAST_DEVICE Weighted(const PanelTile<T>& tile, const GradientSide<T>& own)
      : job(own),
        source(tile, own.side, own.products),
        sink(tile, own),
        kernel(own.side.parameters),
        weights(own.weights) {
    shifts.read(tile, own.side.rows[kPilotShift], own.side.rows[kPilotShift]);
    remainders.read(tile, own.side.rows[kRemainder], own.side.rows[kRemainder]);
  }

  struct Entry {
    T centered, slope;
  };

  GCLFAST_DEVICE Entry entry(int step, int r, int c) {
    if (c == 0) {
      source.start_row(step + r);
      shifts.start_row(step + r);
      remainders.start_row(step + r);
    }
    const T s = source.measure(r, c), value = kernel.value(s);
    const T rough = shifted(value, shifts.row, shifts.columns[c]);
    return {shifted(rough, remainders.row, remainders.columns[c]), kernel.slope(s, value)};
  }

  GCLFAST_DEVICE bool wanted() const { return job.gradient.data; }
  GCLFAST_DEVICE void take(int step, int r, int c, T gradient_weight) {
    sink.take(source, wanted(), step, r, c, gradient_weight);
  }
  GCLFAST_DEVICE void finish_step(int step) {
    if (wanted()) sink.finish_step(source, job, step);
  }
  GCLFAST_DEVICE void finish_tile(const PanelTile<T>& tile) const {
    if (wanted()) sink.finish_tile(tile, job);
  }
};

template <class Kernel, class SourceOfY, bool HasMasses>
struct WeighPanel {
  template <class T>
  GCLFAST_DEVICE static void apply(Warp, const PanelGradients<T>& job, int index) {
    const PanelTile<T> tile(job.panel, index);
    Weighted<T, Kernel, FromProducts<T, Kernel::kOfDistance>> x(tile, job.x);
    Weighted<T, Kernel, SourceOfY> y(tile, job.y);
    TileMasses<T, HasMasses> masses(tile, job.masses);
    GCLFAST_NO_UNROLL
    for (int step = 0; step < tile.rows; step += kStepRows<T>) {
      x.source.load(step);
      y.source.load(step);
      x.source.prepare(step);
      y.source.prepare(step);
      for_each_in_step<T>([&](int r, int c) {
        if (c == 0) masses.start_row(step + r);
        const auto a = x.entry(step, r, c);
        const auto b = y.entry(step, r, c);
        const T of_x = x.weights.gradient_weight(a.centered, b.centered, a.slope);
        const T of_y = y.weights.gradient_weight(b.centered, a.centered, b.slope);
        x.take(step, r, c, tile.is_pair(step + r, c) ? masses.by_both(of_x, c) : T(0));
        y.take(step, r, c, tile.is_pair(step + r, c) ? masses.by_both(of_y, c) : T(0));
      });
      x.finish_step(step);
      y.finish_step(step);
    }
    x.finish_tile(tile);
    y.finish_tile(tile);
  }
};

// A row of each gradient belongs to one warp.
template <bool OfRows>
struct AddLineGradients {
  template <class T>
  GCLFAST_DEVICE static void add(const Panel& panel, const GradientSide<T>& job,
                                 const PanelLine<T>& line) {
    if (!job.gradient.data) return;
    T* gradient = job.gradient[line.i];
    // A panel on the diagonal holds both orders of its pairs, so its columns add nothing new.
    const bool adds = OfRows || !panel.diagonal();
    if (!job.products.data) {
      for (int k = 0; adds && k < job.gradient.columns; ++k) {
        const double sum = line.sum(job.partials, k, kDirectColumns<T>);
        if (Warp::rank() == k) gradient[k] += T(OfRows ? sum : -sum);
      }
      return;
    }
    if (adds) {
      const T sum = T(line.sum(job.partials)), scale = T(job.side.parameters[kSideScale]);
      GCLFAST_LANES(k, Warp{}, 0, job.gradient.columns) {
        gradient[k] += sum * centered_value(job.side, scale, line.i, k);
      }
    }
    OfRows ? add_near_row(panel, job, line.place) : add_near_column(panel, job, line.place);
  }

  template <class T>
  GCLFAST_DEVICE static void apply(Warp, const PanelGradients<T>& job, int64_t index) {
    const PanelLine<T> line(job.panel, OfRows ? index : job.panel.rows + index);
    add(job.panel, job.x, line);
    add(job.panel, job.y, line);
  }
};

}  // namespace

template <class T>
void execute(Cuda, const Context& context, const PanelGradients<T>& job) {
  launch_epilogue<WeighPanel>(context, with_panel_first(job));
  Cuda::each<AddLineGradients<true>>(context, job, job.panel.rows);
  Cuda::each<AddLineGradients<false>>(context, job, job.panel.columns);
}

GCLFAST_KERNEL(PanelGradients);

}  // namespace gclfast
