#!/usr/bin/env bash
# Cross-compiles the CPU kernels for 64-bit Arm, and runs their tests under qemu-user.
# Usage: scripts/test_arm.sh ARM_PREFIX [PYTEST_ARGUMENTS], in an environment with the test extra.
# ARM_PREFIX holds an Arm Python of this one's version, as bin/python3. On Debian, the tools are
# g++-aarch64-linux-gnu and qemu-user.
set -euo pipefail
prefix=$(realpath "${1:?name the folder of an Arm Python}")
shift
cd "$(dirname "$0")/.."
work=$PWD/build/arm
version=$(python -c 'import sys; print("%d.%d" % sys.version_info[:2])')

CXX=aarch64-linux-gnu-g++ CXXFLAGS="-isystem $prefix/include/python$version" GCLFAST_CUDA=off \
  GCLFAST_WERROR=1 python setup.py --quiet build_ext --build-temp "$work/objects" --build-lib "$work/module"
# The file is named for this machine's Python.
mv "$work"/module/_gclfast_cpu.*.so "$work/module/_gclfast_cpu.so"

if [ ! -d "$work/packages" ]; then
  # torch comes without its dependencies, since pip would choose them for this machine.
  pip install --quiet --target "$work/packages" --only-binary :all: \
    --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
    numpy scipy safetensors pytest hypothesis filelock typing-extensions sympy networkx jinja2 fsspec
  pip install --quiet --target "$work/packages" --only-binary :all: --no-deps \
    --platform manylinux_2_28_aarch64 torch==2.6.0
fi

[ $# -gt 0 ] || set -- tests/ops/test_cpu_kernels.py tests/ops/test_layer_kernels.py -k neon
PYTHONPATH=$work/module:$work/packages qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu \
  "$prefix/bin/python3" -m pytest -p no:cacheprovider "$@"
