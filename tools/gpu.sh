#!/usr/bin/env bash
# Tests, benchmarks and training for a GPU machine that has JAX and PyTorch but no TensorFlow or
# network. Each piece ends within ten minutes.
#
#   tools/gpu.sh vendor             beforehand, with a network: fills build/vendor, to copy over
#   tools/gpu.sh test
#   tools/gpu.sh benchmark
#   tools/gpu.sh train RUN [FLAGS]  saves after nine minutes; the same command resumes
set -euo pipefail
cd "$(dirname "$0")/.."
export PYTHONPATH="$PWD:$PWD/build/vendor" XLA_PYTHON_CLIENT_PREALLOCATE=false

case "${1:-}" in
  vendor) python3 -m pip install --no-deps --upgrade --target build/vendor \
    -c requirements.txt ml-collections tensorboardX smplx==0.1.28 ;;
  test) python3 -m pytest -n 4 -m "not slow" -k "not imagenet" ;;
  benchmark) python3 benchmarks/smpl.py ;;
  train) timeout --preserve-status 540 python3 -m tools.train_in_memory \
    --config=configs/danet.py --workdir="$2" "${@:3}" ;;
  *) sed -n '2,8s/^# \?//p' "$0"; exit 2 ;;
esac
