// These kernels scan dense rows a vector at a time, and visit only the few lanes that matter.
#include <math.h>

#include "cpu/device.h"
#include "cpu/rows_jobs.h"
#include "cpu/vector_math.h"

namespace gclfast::GCLFAST_ISA {
namespace {

template <class T>
GCLFAST_INLINE Vector<T> load_within(const T* row, int64_t j, int64_t width) {
  return j + kLanes<T> <= width ? load(row + j) : load_first(row + j, int(width - j));
}

GCLFAST_INLINE uint32_t higher_lanes(Vector<float> values, Vector<float> bounds) {
  return nonzero_lanes<float>(values > bounds ? splat(1.0f) : Vector<float>{});
}

// Returns the score that the next one must exceed.
float offer(const KeepBest& job, int64_t row, int64_t name, float score) {
  const int64_t last = job.best.columns - 1;
  float* best = job.best[row];
  int64_t* others = job.others[row];
  int known = job.distinct && name == row;
  for (int64_t k = 0; k <= last && job.distinct; ++k) known |= others[k] == name;
  if (known || score <= best[last]) return best[last];
  int64_t place = last;
  for (; place > 0 && best[place - 1] < score; --place) {
    best[place] = best[place - 1];
    others[place] = others[place - 1];
  }
  best[place] = score;
  others[place] = name;
  return best[last];
}

struct MergeRow {
  static void apply(Lane, const KeepBest& job, int64_t i) {
    const int64_t row = job.rows[i], width = job.scores.columns;
    const float* scores = job.scores[i];
    prefetch(job.best[job.rows[lesser(i + 4, job.scores.rows - 1)]] + job.best.columns - 1);
    float bound = job.best[row][job.best.columns - 1];
    for (int64_t j = 0; j < width; j += kLanes<float>) {
      uint32_t lanes = higher_lanes(load_within(scores, j, width), splat(bound));
      for (; lanes; lanes &= lanes - 1) {
        const int64_t column = j + __builtin_ctz(lanes);
        if (column < width) bound = offer(job, row, job.names[column], scores[column]);
      }
    }
  }
};

struct MergeColumns {
  static constexpr int64_t kColumns = 128;

  static void apply(Lane, const KeepBest& job, int64_t part) {
    const int64_t* rows = job.rows + part * kColumns;
    const int64_t width = lesser(kColumns, job.scores.columns - part * kColumns);
    float bounds[kColumns];
    for (int64_t j = 0; j < kColumns; ++j) {
      bounds[j] = j < width ? job.best[rows[j]][job.best.columns - 1] : INFINITY;
    }
    for (int64_t i = 0; i < job.scores.rows; ++i) {
      const float* scores = job.scores[i] + part * kColumns;
      for (int64_t j = 0; j < width; j += kLanes<float>) {
        uint32_t lanes = higher_lanes(load_within(scores, j, width), load(bounds + j));
        for (; lanes; lanes &= lanes - 1) {
          const int64_t column = j + __builtin_ctz(lanes);
          bounds[column] = offer(job, rows[column], job.names[i], scores[column]);
        }
      }
    }
  }
};

struct MultiplyPairs {
  static void apply(Lane, const PairProducts& job, int64_t i) {
    const int64_t *others = job.others[i], count = job.others.columns, width = job.x.columns;
    const float* own = job.x[job.rows[i]];
    for (int64_t k = 0; k < count; ++k) {
      job.out[i][k] = -INFINITY;
      if (others[k] < 0) continue;
      const float* other = job.x[others[k]];
      const float* next = job.x[greater<int64_t>(others[lesser(k + 1, count - 1)], 0)];
      Vector<float> sum{};
      for (int64_t j = 0; j < width; j += kLanes<float>) {
        prefetch(next + j);
        sum += load_within(own, j, width) * load_within(other, j, width);
      }
      job.out[i][k] = sum_lanes(sum);
    }
  }
};

}  // namespace

template <class T>
void execute(Cpu, const Context& context, const Compress<T>& job) {
  constexpr int64_t kBlockRows = 512;
  const int64_t width = job.x.columns;
  parallel_for(context, ceil_div(job.x.rows, kBlockRows), [&](int64_t block, int) {
    const int64_t first = block * kBlockRows, end = lesser(first + kBlockRows, job.x.rows);
    const Thinned<T> out = job.out;
    for (int64_t i = first, next = first * job.per_row; i < end; ++i) {
      if (next + width > end * job.per_row + (end == job.x.rows) * width)
        return __atomic_store_n(job.overflow, 1, __ATOMIC_RELAXED);
      const T* row = job.x[i];
      job.starts[i] = next;
      // A long mask spreads the loop's one wrong prediction over more entries.
      for (int64_t j = 0; j < width; j += 64) {
        uint64_t lanes = 0;
        for (int64_t k = j; k < lesser(j + 64, width); k += kLanes<T>) {
          lanes |= uint64_t(nonzero_lanes<T>(load_within(row, k, width))) << (k - j);
        }
        for (; lanes; lanes &= lanes - 1, ++next) {
          const int64_t column = j + __builtin_ctzll(lanes);
          out.columns[next] = int32_t(column);
          out.values[next] = row[column];
        }
      }
      out.ends[i] = next;
    }
  });
}

void execute(Cpu, const Context& context, const KeepBest& job) {
  const int64_t height = job.scores.rows, width = job.scores.columns;
  if (!job.by_columns) return Cpu::each<MergeRow>(context, job, height, width);
  constexpr int64_t kColumns = MergeColumns::kColumns;
  Cpu::each<MergeColumns>(context, job, ceil_div(width, kColumns), height * kColumns);
}

void execute(Cpu, const Context& context, const PairProducts& job) {
  Cpu::each<MultiplyPairs>(context, job, job.others.rows, job.others.columns * job.x.columns);
}

GCLFAST_KERNEL(Compress);
template void run_kernel(const Context&, const KeepBest&);
template void run_kernel(const Context&, const PairProducts&);

}  // namespace gclfast::GCLFAST_ISA
