// Nothing here vectorises, so it is compiled once, for the oldest processor.
#include "cpu/runtime.h"
#include "cpu/trees_jobs.h"

namespace gclfast {

template <>
void run(const Context& context, const FindLeaves& job) {
  // These rows go down one tree in step, so that their reads overlap and no branch depends on one.
  constexpr int64_t kRows = 16;
  parallel_for(context, ceil_div(job.x.rows, kRows), [&](int64_t task, int) {
    const int64_t first = task * kRows, count = lesser(kRows, job.x.rows - first);
    for (int64_t tree = 0; tree < job.leaves.columns; ++tree) {
      int64_t nodes[kRows];
      for (int64_t& node : nodes) node = job.roots[tree];
      for (bool moved = true; moved;) {
        moved = false;
        for (int64_t i = 0; i < count; ++i) {
          const int64_t node = nodes[i];
          const float cell = job.x[first + i][job.column[node]];
          const int64_t way = cell != cell ? job.missing_child[node] : cell > job.threshold[node];
          nodes[i] = job.children[node][way];
          moved |= nodes[i] != node;
        }
      }
      for (int64_t i = 0; i < count; ++i) job.leaves[first + i][tree] = nodes[i];
    }
  });
}

}  // namespace gclfast
