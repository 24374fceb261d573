#!/usr/bin/env bash
# Installs the committed tree with each dependency at the lowest version that pyproject.toml
# declares, and runs the tests of the readers, the stored files and the commands.
# Usage: scripts/check_lowest.sh [PYTHON [PYTEST_ARGUMENT...]]
# PYTHON must be 3.11, which has tomllib and for which all of those versions have wheels.
# torch is the exception: its old builds bring gigabytes of CUDA libraries. TORCH names another.
set -euo pipefail
python=${1:-python3.11} torch=${TORCH:-2.13.0}
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH
"$python" -m venv venv
source venv/bin/activate
git clone --quiet "$checkout" source

python - >lowest.txt <<'PYTHON'
import re
import tomllib

with open("source/pyproject.toml", "rb") as file:
    project = tomllib.load(file)["project"]
for requirement in project["dependencies"] + project["optional-dependencies"]["molecules"]:
    name, version = re.match(r"([\w-]+)>=([\d.]+)", requirement).groups()
    if name != "torch":
        print(f"{name}=={version}")
PYTHON
echo "torch==$torch" >>lowest.txt
cat lowest.txt
pip install --quiet --constraint lowest.txt "./source[test]"

# Without the sources, the tests can import only the installed package.
cd source
rm -rf gclfast
python -m pytest tests/files tests/data tests/stored tests/commands "${@:2}"
