#!/usr/bin/env bash
# Tests, sanitizes, benchmarks and profiles on a GPU. See --help, and docs/contributing.md.
exec "${PYTHON:-python}" "$(dirname "$0")/gpu_report.py" "$@"
