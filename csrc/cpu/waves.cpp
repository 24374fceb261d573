// A task takes a chunk of rows, one vector of columns after another.
#include "common/waves.h"

#include "cpu/device.h"
#include "cpu/vector_math.h"

namespace gclfast::GCLFAST_ISA {
namespace {

constexpr int64_t kTaskColumns = 256;

template <class T>
struct VectorOfColumns {
  int64_t first;
  int count;

  GCLFAST_INLINE Vector<T> read(const T* row) const {
    return count == kLanes<T> ? load(row + first) : load_first(row + first, count);
  }
  GCLFAST_INLINE void write(T* row, Vector<T> value) const {
    if (count == kLanes<T>) return store(row + first, value);
    memcpy(row + first, &value, count * sizeof(T));
  }
};

template <template <class> class Job, class T>
void pass_over_chunks(const Context& context, const Job<T>& job) {
  const int64_t across = ceil_div(job.x.columns, kTaskColumns);
  parallel_for(context, ceil_div(job.x.rows, kWaveRows) * across, [&](int64_t task, int) {
    const Job<T> local = job;
    const int64_t begin = task % across * kTaskColumns;
    const int64_t end = lesser(begin + kTaskColumns, job.x.columns);
    for (int64_t first = begin; first < end; first += kLanes<T>) {
      const VectorOfColumns<T> columns = {first, int(lesser<int64_t>(kLanes<T>, end - first))};
      pass_over_chunk<VectorMath<T>>(local, task / across, columns);
    }
  });
}

}  // namespace

template <class T>
void execute(Cpu, const Context& context, const SumWaves<T>& job) {
  pass_over_chunks(context, job);
}

template <class T>
void execute(Cpu, const Context& context, const WaveGradients<T>& job) {
  pass_over_chunks(context, job);
}

GCLFAST_KERNEL(SumWaves);
GCLFAST_KERNEL(WaveGradients);

}  // namespace gclfast::GCLFAST_ISA
