// Every kernel file is compiled once for each instruction set, into its own namespace.
#pragma once

#include "common/views.h"

namespace gclfast {

enum Isa { kPortable, kAvx2, kAvx512, kNeon, kIsaCount };
constexpr const char* kIsaNames[kIsaCount] = {"portable", "avx2", "avx512", "neon"};

bool isa_supported(int isa);
// Returns whether bfloat16 products are instructions of this processor in that set, and not
// imitated.
bool bfloat16_supported(int isa);
// Returns whether those instructions do more multiply-adds a cycle than float32's. Intel's do not.
bool bfloat16_is_faster();

// Runs nothing but independent multiply-adds on every thread, and counts their operations.
template <class T>
struct PeakLoop {
  int64_t steps;
  double* operations;
};

#define GCLFAST_DECLARE_ISA(name)                          \
  namespace name {                                         \
  template <class Job>                                     \
  void run_kernel(const Context& context, const Job& job); \
  }

GCLFAST_DECLARE_ISA(portable)
GCLFAST_DECLARE_ISA(avx2)
GCLFAST_DECLARE_ISA(avx512)
GCLFAST_DECLARE_ISA(neon)

}  // namespace gclfast
