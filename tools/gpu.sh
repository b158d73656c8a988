#!/usr/bin/env bash
# Tests, benchmarks and training for a GPU machine that has JAX and PyTorch but no TensorFlow or
# network. Each piece ends within ten minutes.
#
#   tools/gpu.sh vendor             beforehand, with a network: fills build/vendor, to copy over
#   tools/gpu.sh pack DATA PHOTOS   beforehand: the trunk, the prepared datasets in DATA and the
#                                   backgrounds in PHOTOS, as 25 MB pieces in build/pieces
#   tools/gpu.sh unpack             once every piece has been copied over
#   tools/gpu.sh test
#   tools/gpu.sh benchmark GROUP    smpl, graphs, roi or trunks, against PyTorch
#   tools/gpu.sh latency            of the papers' networks, at batch 1
#   tools/gpu.sh precision          bfloat16's loss curve against float32's
#   tools/gpu.sh train RUN [FLAGS]  the shipped weights' recipe; saves after nine minutes, and
#                                   the same command resumes. METHOD=dcgnet trains that one
set -euo pipefail
cd "$(dirname "$0")/.."
export PYTHONPATH="$PWD:$PWD/build/vendor" XLA_PYTHON_CLIENT_PREALLOCATE=false
inputs=build/inputs

pack() {
  rm -rf $inputs build/pieces
  mkdir -p build/pieces
  for dataset in "$1"/*fitted "$1"/motion*; do
    python3 -m tools.pack_dataset "$dataset" "$inputs/$(basename "$dataset").npz"
  done
  cp -r "$2" $inputs/backgrounds
  cp "$(python3 -c 'import huggingface_hub as hub
print(hub.hf_hub_download("facebook/dinov2-small", "model.safetensors"))')" $inputs/trunk.safetensors
  tar -c $inputs | split -b 25m - build/pieces/
}

precision() {
  for kind in float32 bfloat16; do
    python3 -m tools.train_in_memory --config=configs/danet.py --workdir=build/$kind \
      --config.precision=$kind --config.max_steps=600 --config.data.generated.count=1000
  done
  python3 -c 'import json, numpy as np
full, half = (np.reshape([json.loads(x)["loss"] for x in open(f"build/{kind}/metrics.jsonl")],
                         (6, -1)).mean(1) for kind in ("float32", "bfloat16"))
print(full, half)
np.testing.assert_allclose(half, full, rtol=0.05)'
}

case "${1:-}" in
  vendor) python3 -m pip install --no-deps --upgrade --target build/vendor \
    --python-version 3.12 --only-binary :all: -c requirements.txt \
    flatbuffers ml-collections pillow-heif tensorboardX smplx==0.1.28 \
    smplfitter==0.6.0 body-models==0.26.2 nanomanifold ptloader platformdirs ;;
  pack) pack "$2" "$3" ;;
  unpack) cat build/pieces/* | tar -x ;;
  test) HMR_JAX_TEST_TRUNK=$inputs/trunk.safetensors \
    python3 -m pytest -n 4 -m "not slow and not programs" \
    --ignore-glob "*test_exports*" --ignore-glob "*test_video*" --ignore-glob "*other_programs*" \
    -k "not imagenet and not transformers and not video and not detector" ;;
  benchmark) python3 -m benchmarks "${@:2}" ;;
  latency) python3 -m benchmarks.full_size latency ;;
  precision) precision ;;
  train) timeout --preserve-status 540 python3 -m tools.train_in_memory \
    --config=configs/"${METHOD:-danet}".py:photos --workdir="$2" --config.data.root=$inputs \
    --config.model.trunk_weights=$inputs/trunk.safetensors \
    --config.data.generated.backgrounds=$inputs/backgrounds "${@:3}" ;;
  *) sed -n '2,14s/^# \?//p' "$0"; exit 2 ;;
esac
