#include "cpu/isa.h"

#include <stdexcept>

#include "common/info_nce_jobs.h"
#include "common/moments_jobs.h"
#include "common/pairwise_jobs.h"
#include "common/sparse_jobs.h"
#include "common/wave_jobs.h"
#include "cpu/normalization_jobs.h"
#include "cpu/rows_jobs.h"
#include "cpu/sorted_jobs.h"
#include "cpu/svm_jobs.h"
#include "cpu/transpose_jobs.h"

namespace gclfast {

bool isa_supported(int isa) {
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (isa == kAvx2) return avx2;
  if (isa == kAvx512) {
    return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  }
#elif defined(__aarch64__)
  if (isa == kNeon) return true;
#endif
  return isa == kPortable;
}

bool bfloat16_supported([[maybe_unused]] int isa) {
#if defined(__x86_64__)
  return isa == kAvx512 && __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

bool bfloat16_is_faster() {
#if defined(__x86_64__)
  return __builtin_cpu_is("amd");
#else
  return false;
#endif
}

template <class Job>
constexpr bool kUsesBfloat16 = false;
template <template <class...> class Job, class... Types>
constexpr bool kUsesBfloat16<Job<Types...>> = (kIsBfloat16<Types> || ...);

template <class Job>
void run(const Context& context, const Job& job) {
  if (!isa_supported(context.isa)) {
    throw std::invalid_argument("this processor lacks the instruction set that was asked for");
  }
#if defined(__x86_64__)
  if (context.isa == kAvx512 && (!kUsesBfloat16<Job> || bfloat16_supported(kAvx512))) {
    return avx512::run_kernel(context, job);
  }
  if (context.isa != kPortable) return avx2::run_kernel(context, job);
#elif defined(__aarch64__)
  if (context.isa == kNeon) return neon::run_kernel(context, job);
#endif
  portable::run_kernel(context, job);
}

#define GCLFAST_DISPATCH(Job)                           \
  template void run(const Context&, const Job<float>&); \
  template void run(const Context&, const Job<double>&)

GCLFAST_DISPATCH(PeakLoop);
GCLFAST_DISPATCH(Product);
GCLFAST_DISPATCH(CrossProduct);
GCLFAST_DISPATCH(Gram);
GCLFAST_DISPATCH(Transpose);
GCLFAST_DISPATCH(FindShiftScale);
GCLFAST_DISPATCH(ApplyShiftScale);
GCLFAST_DISPATCH(MomentTerms);
GCLFAST_DISPATCH(ScaleCoefficients);
GCLFAST_DISPATCH(AddDiagonalProduct);
GCLFAST_DISPATCH(MatrixCorrelation);
GCLFAST_DISPATCH(MatrixCorrelationGradients);
GCLFAST_DISPATCH(PrepareSide);
GCLFAST_DISPATCH(CalibrateSide);
GCLFAST_DISPATCH(RepairMedian);
GCLFAST_DISPATCH(KernelPanel);
GCLFAST_DISPATCH(SmallestSquares);
GCLFAST_DISPATCH(SumPairs);
GCLFAST_DISPATCH(FinishPairs);
GCLFAST_DISPATCH(PairGradients);
GCLFAST_DISPATCH(ScaleGradient);
GCLFAST_DISPATCH(PrepareInfoNce);
GCLFAST_DISPATCH(SumInfoNce);
GCLFAST_DISPATCH(FinishInfoNce);
GCLFAST_DISPATCH(InfoNceGradients);
GCLFAST_DISPATCH(FinishInfoNceGradient);
GCLFAST_DISPATCH(SettingGradients);
GCLFAST_DISPATCH(AddPositives);
GCLFAST_DISPATCH(SumWaves);
GCLFAST_DISPATCH(WaveGradients);
template void run(const Context&, const PermutedSums&);
template void run(const Context&, const SortedSums&);
template void run(const Context&, const SvmPath&);
GCLFAST_DISPATCH(SparseProduct);
GCLFAST_DISPATCH(TransposedProduct);
GCLFAST_DISPATCH(DropEdges);
template void run(const Context&, const ChooseColumns&);
GCLFAST_DISPATCH(KeepColumns);
GCLFAST_DISPATCH(Compress);
template void run(const Context&, const KeepBest&);
template void run(const Context&, const PairProducts&);
GCLFAST_DISPATCH(Normalize);
GCLFAST_DISPATCH(NormalizeGradient);
GCLFAST_DISPATCH(ReluGradients);

template void run(const Context&, const Product<Bfloat16>&);
template void run(const Context&, const CrossProduct<Bfloat16>&);
template void run(const Context&, const Gram<Bfloat16>&);
template void run(const Context&, const FindShiftScale<Bfloat16>&);
template void run(const Context&, const ApplyShiftScale<Bfloat16>&);
template void run(const Context&, const SparseProduct<Bfloat16>&);
template void run(const Context&, const SparseProduct<Bfloat16, float>&);
template void run(const Context&, const TransposedProduct<Bfloat16>&);

}  // namespace gclfast
