// The runtime provides threads and scratch memory. It is compiled once, for the oldest processor.
#pragma once

#include "common/views.h"

namespace gclfast {

// This is the signature of GOMP_parallel, which the OpenMP runtimes of GNU, LLVM and Intel export.
using StartTeam = void (*)(void (*member)(void*), void* closure, unsigned threads, unsigned flags);

// Lends the kernels torch's own pool, so they need no OpenMP compiler and bring no second runtime.
// With null, each call starts threads of its own.
void use_thread_pool(StartTeam start);

using TaskFunction = void (*)(const void* closure, int64_t task, int worker);

// Runs the tasks [0, count) on at most `context.threads` workers, which claim them in order.
// Throws Interrupted between tasks. A task that has been claimed always finishes.
void run_tasks(const Context& context, int64_t count, TaskFunction function, const void* closure);

// Calls body(task, worker), with worker < worker_count(context, count).
template <class Body>
GCLFAST_INLINE void parallel_for(const Context& context, int64_t count, const Body& body) {
  const TaskFunction call = [](const void* closure, int64_t task, int worker) {
    (*static_cast<const Body*>(closure))(task, worker);
  };
  run_tasks(context, count, call, &body);
}

GCLFAST_INLINE int worker_count(const Context& context, int64_t tasks) {
  return int(lesser<int64_t>(context.threads, tasks));
}

// A tile pairs the rows from `top` on with the rows from `left` on.
struct Tile {
  int64_t top, left, height, width;

  GCLFAST_INLINE bool diagonal() const { return top == left; }
};

using TileFunction = void (*)(const void* closure, const Tile& tile, int worker);

// A grid cuts a matrix into tiles of up to `height` x `width`.
struct Grid {
  int64_t rows, columns, height, width;
};

// Visits the tiles that fall to `context.share`: of one triangle of a square grid if `symmetric`.
// While it runs, a visit has its top rows and its left rows to itself, so it may add to their
// results without atomics; and each row's visits come in a fixed order. In the symmetric case, top
// and left rows are the same rows. `worker` is below `context.threads`.
void run_tiles(const Context& context, Grid grid, bool symmetric, TileFunction function,
               const void* closure);

template <class Visit>
GCLFAST_INLINE void for_each_tile(const Context& context, Grid grid, bool symmetric,
                                  const Visit& visit) {
  const TileFunction call = [](const void* closure, const Tile& tile, int worker) {
    (*static_cast<const Visit*>(closure))(tile, worker);
  };
  run_tiles(context, grid, symmetric, call, &visit);
}

template <class Visit>
GCLFAST_INLINE void for_each_tile(const Context& context, int64_t n, int64_t edge,
                                  const Visit& visit) {
  for_each_tile(context, {n, n, edge, edge}, true, visit);
}

// Asks for huge pages behind a fresh buffer. Faulting in 4 KiB pages costs more than most kernels.
void advise_huge_pages(void* data, int64_t bytes);

void* allocate_aligned(int64_t bytes);
void free_aligned(void* data);

// Scratch holds uninitialised slices that each start on a cache line. Allocate outside parallel
// regions, where std::bad_alloc can reach the caller.
template <class T>
class Scratch {
 public:
  GCLFAST_INLINE Scratch(int64_t slices, int64_t elements)
      : stride_(round_up(elements, 64)),
        data_(static_cast<T*>(allocate_aligned(slices * stride_ * sizeof(T)))) {}
  GCLFAST_INLINE ~Scratch() { free_aligned(data_); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  GCLFAST_INLINE T* operator[](int64_t slice) const { return data_ + slice * stride_; }

 private:
  int64_t stride_;
  T* data_;
};

}  // namespace gclfast
