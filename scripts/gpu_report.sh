#!/usr/bin/env bash
# Builds, tests and benchmarks on this machine's GPU, and writes what happened to one file.
# Usage: scripts/gpu_report.sh [RESULTS_FILE], in an environment that has a CUDA build of torch.
set -uo pipefail
results=$(realpath "${1:-gpu-results.md}")
cd "$(dirname "$0")/.." || exit 2

architecture=$(python -c 'import torch; print("%d.%d" % torch.cuda.get_device_capability())' 2>/dev/null) || {
  echo "error: torch is missing or sees no GPU. Install a CUDA build of torch first." >&2
  exit 2
}
if compgen -G '_gclfast_*.so' >/dev/null; then
  echo "error: an in-place build would shadow the new one. Delete _gclfast_*.so first." >&2
  exit 2
fi
export GCLFAST_CUDA=require TORCH_CUDA_ARCH_LIST=${TORCH_CUDA_ARCH_LIST:-$architecture}
failed=0

section() {
  local title=$1 status
  shift
  printf '\n## %s\n\n```\n$ %s\n' "$title" "$*" >>"$results"
  "$@" 2>&1 | tee -a "$results"
  status=${PIPESTATUS[0]}
  printf '```\n\nExit status: %s\n' "$status" >>"$results"
  [ "$status" -eq 0 ] || failed=1
  return "$status"
}

echo "# gclfast on a GPU, $(date -u +%F)" >"$results"
section "Build" python -m pip install --quiet ".[test]" || exit 1
section "Machine" python -m gclfast.info
section "Tests" python -m pytest -q tests/gpu
if command -v compute-sanitizer >/dev/null; then
  for tool in memcheck initcheck racecheck synccheck; do
    # Without torch's cache, each tensor is an allocation whose bounds the tool knows.
    section "compute-sanitizer: $tool" env PYTORCH_NO_CUDA_MEMORY_CACHING=1 \
      compute-sanitizer --tool "$tool" --error-exitcode 1 --kernel-name kns=gclfast \
      python -m pytest -q tests/gpu -k "(awkward and f32) or near-duplicates or sparse_layers"
  done
else
  printf '\n## compute-sanitizer\n\nNot run: it is not installed.\n' >>"$results"
fi
# Without the data the epoch benchmark is skipped, and this makes that a failure.
section "Physics" python -m gclfast.train --dataset physics --device cuda --backend native
section "Benchmarks" python -m pytest -q benchmarks -k cuda --benchmark-quiet
echo "Wrote $results"
exit "$failed"
