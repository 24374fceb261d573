// This header lets the GPU run the shared steps of common/steps.h.
#pragma once

#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

#include "common/steps.h"

namespace gclfast {

// Calls visit(r, c) with indices that the compiler knows, so that arrays stay in registers.
template <int Rows, int Columns, class Visit>
GCLFAST_DEVICE void for_each_entry(Visit visit) {
  GCLFAST_UNROLL
  for (int r = 0; r < Rows; ++r) {
    GCLFAST_UNROLL
    for (int c = 0; c < Columns; ++c) visit(r, c);
  }
}

constexpr int kWarpSize = 32;
constexpr unsigned kAllLanes = 0xFFFFFFFFu;

// Every lane must reach each of these calls: none may sit in a branch that depends on the lane.
struct Warp {
  GCLFAST_DEVICE static int rank() { return threadIdx.x % kWarpSize; }
  GCLFAST_DEVICE static constexpr int size() { return kWarpSize; }
  GCLFAST_DEVICE static void sync() { __syncwarp(kAllLanes); }
  GCLFAST_DEVICE static unsigned vote(bool flag) { return __ballot_sync(kAllLanes, flag); }

  template <class T>
  GCLFAST_DEVICE static T from_lane(T value, int lane) {
    return __shfl_sync(kAllLanes, value, lane);
  }

  // Returns the value of the lane whose rank differs in the bit `distance`.
  template <class T>
  GCLFAST_DEVICE static T across(T value, int distance) {
    return __shfl_xor_sync(kAllLanes, value, distance);
  }

  template <class T, class Combine>
  GCLFAST_DEVICE static T reduce(T value, Combine combine) {
    GCLFAST_UNROLL
    for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
      value = combine(value, across(value, distance));
    }
    return value;
  }

  template <class T>
  GCLFAST_DEVICE static T sum(T value) {
    return reduce(value, [](T a, T b) { return a + b; });
  }
  template <class T>
  GCLFAST_DEVICE static T max(T value) {
    return reduce(value, [](T a, T b) { return greater(a, b); });
  }

  GCLFAST_DEVICE static int place(bool keep, int& count) {
    const unsigned keepers = vote(keep);
    count = __popc(keepers);
    return __popc(keepers & ((1u << rank()) - 1));
  }
};

struct Block {
  static constexpr int kThreads = 256, kWarps = kThreads / kWarpSize;

  double* warp_results;  // It points to kWarps elements of shared memory.

  GCLFAST_DEVICE static int rank() { return threadIdx.x; }
  GCLFAST_DEVICE static constexpr int size() { return kThreads; }
  GCLFAST_DEVICE static void sync() { __syncthreads(); }

  GCLFAST_DEVICE double sum(double value) const {
    return across_warps(Warp::sum(value), [](double a, double b) { return a + b; });
  }
  GCLFAST_DEVICE double max(double value) const {
    return across_warps(Warp::max(value), [](double a, double b) { return greater(a, b); });
  }

  template <class Combine>
  GCLFAST_DEVICE double across_warps(double value, Combine combine) const {
    if (Warp::rank() == 0) warp_results[rank() / kWarpSize] = value;
    __syncthreads();
    value = warp_results[0];
    for (int warp = 1; warp < kWarps; ++warp) value = combine(value, warp_results[warp]);
    __syncthreads();
    return value;
  }
};

inline void check_cuda(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  throw std::runtime_error(std::string("gclfast: CUDA error: ") + cudaGetErrorString(status));
}

// Queues a kernel on the context's stream, and does not wait for it.
template <class... Parameters>
void launch(const Context& context, void (*kernel)(Parameters...), int64_t blocks_x,
            int64_t blocks_y, int threads, const Parameters&... arguments) {
  if (blocks_x > INT32_MAX || blocks_y > 65535) {
    throw std::length_error("gclfast: the input is too large for one CUDA launch");
  }
  // The caller has made this torch's current device, but our copy of the runtime may lag behind.
  int current = -1;
  check_cuda(cudaGetDevice(&current));
  if (current != context.device) check_cuda(cudaSetDevice(context.device));
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(unsigned(blocks_x), unsigned(blocks_y));
  config.blockDim = dim3(unsigned(threads));
  config.stream = static_cast<cudaStream_t>(context.stream);
  check_cuda(cudaLaunchKernelEx(&config, kernel, arguments...));
}

constexpr int kWarpsPerBlock = 4;

template <class Step, class Job>
static __global__ void __launch_bounds__(kWarpsPerBlock* kWarpSize, 1)
    each_kernel(Job job, int64_t count) {
  const int64_t index = int64_t(blockIdx.x) * kWarpsPerBlock + threadIdx.x / kWarpSize;
  if (index < count) Step::apply(Warp{}, job, index);
}

template <class Step, class Job>
static __global__ void __launch_bounds__(Block::kThreads, 1) once_kernel(Job job) {
  __shared__ double warp_results[Block::kWarps];
  Step::apply(Block{warp_results}, job);
}

struct Cuda {
  template <class Step, class Job>
  static void each(const Context& context, const Job& job, int64_t count, int64_t = 0) {
    if (count == 0) return;
    launch(context, each_kernel<Step, Job>, ceil_div(count, kWarpsPerBlock), 1,
           kWarpsPerBlock * kWarpSize, job, count);
  }

  template <class Step, class Job>
  static void once(const Context& context, const Job& job) {
    launch(context, once_kernel<Step, Job>, 1, 1, Block::kThreads, job);
  }
};

template <class Job>
void run(const Context& context, const Job& job) {
  execute(Cuda{}, context, job);
}

#define GCLFAST_KERNEL(Job)                             \
  template void run(const Context&, const Job<float>&); \
  template void run(const Context&, const Job<double>&)
#define GCLFAST_KERNEL_ELSEWHERE(Job)                          \
  extern template void run(const Context&, const Job<float>&); \
  extern template void run(const Context&, const Job<double>&)
#define GCLFAST_BFLOAT16_KERNEL(...) template void run(const Context&, const __VA_ARGS__&)

}  // namespace gclfast
