// The devices share these steps of graph augmentation, and the epilogues of the sparse product.
#pragma once

#include "common/sparse_jobs.h"
#include "common/steps.h"

namespace gclfast {

// The draw depends on the key and the unordered pair alone. So a view is symmetric, and the same
// for every device, thread count and edge order.
GCLFAST_INLINE bool edge_survives(uint64_t key, uint64_t threshold, uint64_t i, uint64_t j) {
  const uint64_t pair = (lesser(i, j) << 32) | greater(i, j);
  return (i == j) | (draw(key, pair) >> 11 >= threshold);
}

// NaN passes through, so that the trainer sees a run that has diverged.
template <class T>
GCLFAST_INLINE T activated(T sum, T bias) {
  const T value = sum + bias;
  return value <= 0 ? T(0) : value;
}

template <class T>
GCLFAST_INLINE T gated(T sum, uint32_t active, int bit) {
  return active >> bit & 1 ? sum : T(0);
}

template <class T>
GCLFAST_INLINE T restarted(T sum, T restart, T teleport) {
  return sum + teleport * (restart - sum);
}

// Copies the entries of one row that `keep(column)` accepts, in order, and returns their sum.
template <class Team, class T, class Keep>
GCLFAST_DEVICE double thin_row(Team team, const Sparse<T>& matrix, int64_t row, Keep keep,
                               const Thinned<T>& out) {
  const int64_t end = matrix.ends[row];
  int64_t next = matrix.starts[row];
  double sum = 0;
  for (int64_t first = next; first < end; first += team.size()) {
    const int64_t entry = lesser<int64_t>(first + team.rank(), end - 1);
    const int32_t column = matrix.columns[entry];
    const T value = matrix.values[entry];
    const bool kept = int(first + team.rank() < end) & int(keep(column));
    int count = 0;
    const int64_t place = next + team.place(kept, count);
    // A lone lane writes either way: the next entry overwrites, and no branch is mispredicted.
    if (team.size() == 1 || kept) {
      out.columns[place] = column;
      out.values[place] = value;
    }
    sum += value * T(kept);
    next += count;
  }
  if (team.rank() == 0) out.ends[row] = next;
  return team.sum(sum);
}

struct DropEdgesOfRow {
  template <class Team, class T>
  GCLFAST_DEVICE static void apply(Team team, const DropEdges<T>& job, int64_t stored) {
    const int64_t row = job.adjacency.row_of(stored);
    const auto keep = [&](int32_t j) { return edge_survives(job.key, job.threshold, row, j); };
    const double degree = thin_row(team, job.adjacency, stored, keep, job.out);
    if (team.rank() == 0) job.inverse_roots[row] = reciprocal_or_zero(sqrt(degree));
  }
};

struct NormalizeRow {
  template <class Team, class T>
  GCLFAST_DEVICE static void apply(Team team, const DropEdges<T>& job, int64_t stored) {
    const double own = job.inverse_roots[job.adjacency.row_of(stored)];
    GCLFAST_LANES(entry, team, job.adjacency.starts[stored], job.out.ends[stored]) {
      const double both = own * job.inverse_roots[job.out.columns[entry]];
      job.out.values[entry] = T(job.out.values[entry] * both);
    }
  }
};

template <class Device, class T>
void execute(Device, const Context& context, const DropEdges<T>& job) {
  const int64_t rows = job.adjacency.rows, cost = 16 * (1 + job.adjacency.capacity / rows);
  Device::template each<DropEdgesOfRow>(context, job, rows, cost);
  Device::template each<NormalizeRow>(context, job, rows, cost);
}

struct KeepColumnsOfRow {
  template <class Team, class T>
  GCLFAST_DEVICE static void apply(Team team, const KeepColumns<T>& job, int64_t row) {
    thin_row(team, job.matrix, row, [&](int32_t j) { return job.keep[j] != 0; }, job.out);
  }
};

template <class Device, class T>
void execute(Device, const Context& context, const KeepColumns<T>& job) {
  const int64_t rows = job.matrix.rows;
  Device::template each<KeepColumnsOfRow>(context, job, rows, 8 * (1 + job.matrix.capacity / rows));
}

// The draws are uniform, so interpolation finds the threshold in a few passes and needs no sort.
struct MarkHighDraws {
  template <class Team>
  GCLFAST_DEVICE static void apply(Team team, const ChooseColumns& job) {
    uint64_t low = 0, high = UINT64_MAX, threshold = 0;
    double below_low = 0, below_high = double(job.columns), below = 0;
    const double wanted = double(job.hidden);
    while (below != wanted && job.hidden < job.columns) {
      const double share = (wanted - below_low) / (below_high - below_low);
      threshold = low + greater<uint64_t>(uint64_t(double(high - low) * share), 1);
      int64_t count = 0;
      GCLFAST_SIMD(reduction(+ : count))
      GCLFAST_LANES(j, team, 0, job.columns) count += draw(job.key, j) < threshold;
      below = team.sum(double(count));
      if (below < wanted) {
        low = threshold;
        below_low = below;
      } else {
        high = threshold;
        below_high = below;
      }
    }
    GCLFAST_LANES(j, team, 0, job.columns) {
      job.keep[j] = job.hidden < job.columns && draw(job.key, j) >= threshold;
    }
  }
};

template <class Device>
void execute(Device, const Context& context, const ChooseColumns& job) {
  Device::template once<MarkHighDraws>(context, job);
}

}  // namespace gclfast
