#!/usr/bin/env bash
# Installs the committed tree as a user would, with a fresh resolve and outside the checkout, and
# then predicts and trains with it.
#
#   tools/check_install.sh [wheel|git] [PYTHON]
set -euo pipefail
repository=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
cd "$(mktemp -d)"
trap 'rm -rf "$PWD"' EXIT
unset PYTHONPATH
export HMR_JAX_CACHE=$PWD/cache
"${2:-python3}" -m venv venv
PATH=$PWD/venv/bin:$PATH

source=git+file://localhost$repository
if [ "${1:-wheel}" = wheel ]; then
  pip wheel --quiet --no-deps "$source"
  source=file://$(realpath hmr_jax-*.whl)
fi
fail() { echo "$1" >&2 && exit 1; }

pip install --quiet "hmr-jax @ $source"
pip list | grep -Ei '^(tensorflow|torch)' && fail "The plain install has a framework that it must not."
pip show --files hmr-jax >files
git -C "$repository" ls-tree -r --name-only HEAD {smpl,hmr,danet,dcgnet}_jax hmr_core input_pipeline configs |
  while read -r file; do grep -qF "$file" files || fail "$file is not installed."; done
python -c 'import configs' 2>/dev/null && fail "It claims the name configs."

cp "$repository/docs/predict.jpg" photo.jpg
hmr-jax predict photo.jpg --out meshes --export glb,html
test -s meshes/photo.jpg.glb
hmr-jax train --config=danet 2>refusal && fail "It trains without the train extra."
grep -F 'Install the train extra' refusal

pip install --quiet "hmr-jax[train] @ $source"
hmr-jax train --config=danet --config.max_steps=2 --config.data.generated.{count,held_out}=16
test -s runs/danet/report.json
echo "The ${1:-wheel} install works on $(python --version)."
