PYTHON ?= python3
BIN := .venv/bin

.PHONY: quickstart test test-slow test-parity test-programs test-install lint benchmark

quickstart: .venv/installed
	$(BIN)/python train.py --config=configs/danet.py

test: .venv/installed
	$(BIN)/python -m pytest -n 2 --dist loadfile

test-slow: .venv/installed
	$(BIN)/python -m pytest -m slow -n 2 --dist loadfile

test-parity: .venv/peers
	$(BIN)/python -m pytest -m parity

# Needs blender, chromium and npm on the path.
test-programs: .venv/programs
	NODE_PATH=.venv/node_modules $(BIN)/python -m pytest -m programs

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-install:
	tools/check_install.sh wheel $(PYTHON)

# Needs OSMesa. pyrender pins a PyOpenGL that cannot use it, so that is replaced.
benchmark: .venv/peers
	$(BIN)/python -m pip install --quiet -c requirements.txt -e ".[benchmark]"
	$(BIN)/python -m pip install --quiet --no-deps --no-warn-conflicts pyopengl==4.0.0
	$(BIN)/python -m benchmarks --profile

.venv/installed: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info[:2] not in ((3, 11), (3, 12)) and \
		"hmr-jax needs Python 3.11 or 3.12. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r requirements.txt -e .
	touch $@

# timm's models need only PyTorch, so its torchvision is left out.
.venv/peers: .venv/installed
	$(BIN)/python -m pip install --quiet -c requirements.txt -e ".[parity]"
	$(BIN)/python -m pip install --quiet --no-deps timm==1.0.32
	touch $@

.venv/programs: .venv/installed
	$(BIN)/python -m pip install --quiet -c requirements.txt -e ".[programs]"
	npm install --silent --prefix .venv gltf-validator@2.0.0-dev.3.10
	touch $@
