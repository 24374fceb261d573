#!/usr/bin/env bash
# Installs the committed tree into a fresh environment, and trains there, outside the checkout.
# Usage: scripts/check_install.sh wheel|sdist|git|no-nvcc [PYTHON [COMMAND...]]
# The environment sees PYTHON's own packages, so that a torch installed there is the one checked.
# COMMAND runs in it last.
set -euo pipefail
way=${1:?name the way: wheel, sdist, git or no-nvcc} python=${2:-python3}
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH
"$python" -m venv --system-site-packages venv
source venv/bin/activate

case $way in
  wheel)
    git clone --quiet "$checkout" source
    pip install --quiet auditwheel patchelf
    GCLFAST_CUDA=off pip wheel --quiet --no-deps --wheel-dir dist ./source
    auditwheel show dist/*.whl
    auditwheel repair --wheel-dir repaired dist/*.whl
    pip install --quiet repaired/*.whl
    ;;
  sdist)
    git clone --quiet "$checkout" source
    pip install --quiet build
    python -m build --outdir dist source >build.log # The wheel is built from the sdist.
    pip install --quiet dist/*.whl
    ;;
  git)
    pip install --quiet "git+file://$checkout"
    ;;
  no-nvcc)
    git clone --quiet "$checkout" source
    CUDA_HOME=$scratch pip install --quiet ./source
    gclfast info --json | grep -q '"cuda_built": false'
    ;;
  *)
    echo "error: the way must be wheel, sdist, git or no-nvcc, got $way" >&2
    exit 2
    ;;
esac
rm -rf source

# No compiler can be reached from here on.
(
export PATH=$scratch/venv/bin
gclfast info
python -m gclfast.train --backend native --out run
python -m gclfast.embed --model run --dataset example --out embedded
python -m gclfast.train --backend native --dataset synthetic-rings --epochs 2
python - <<'PYTHON'
from importlib import metadata

names = {path.name for path in metadata.files("gclfast")}
assert {"py.typed", "LICENSE", "presets.json"} <= names
PYTHON
)
"${@:3}"
