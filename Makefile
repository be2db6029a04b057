# Every target sets up what it needs in .venv, and rebuilds only what has changed.

PYTHON ?= python3
VENV_PYTHON := .venv/bin/python
INSTALL := $(VENV_PYTHON) -m pip install --quiet --disable-pip-version-check

.PHONY: demo test build lint bench clean
.NOTPARALLEL:

demo: build
	$(VENV_PYTHON) -m hcnn demo

test: build .venv/has-test
	$(VENV_PYTHON) -m pytest $(ARGS)

build: .venv/has-build
	$(VENV_PYTHON) setup.py --quiet build_ext --inplace

# mypy needs the types of the extras that the optional modules import.
lint: .venv/has-lint .venv/has-plot .venv/has-onnx .venv/has-torch
	$(VENV_PYTHON) -m ruff check
	$(VENV_PYTHON) -m ruff format --check
	find hcnn -name '*.pyx' -o -name '*.px[di]' | PATH="$(CURDIR)/.venv/bin:$$PATH" xargs cython-lint
	$(VENV_PYTHON) -m mypy

bench: build .venv/has-test
	$(VENV_PYTHON) -m bench speed $(ARGS)

clean:
	rm -rf .venv build dist wheelhouse *.egg-info
	find hcnn -name '*.so' -delete

# The .pth file lets the environment import the checkout from any folder.
.venv/ready:
	$(PYTHON) -m venv .venv
	$(INSTALL) 'tomli; python_version < "3.11"'
	pwd > "$$($(VENV_PYTHON) -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/hcnn.pth"
	touch $@

# has-build, or has-EXTRA for any extra in pyproject.toml.
.venv/has-%: pyproject.toml .venv/ready
	$(VENV_PYTHON) .ci/requirements.py $* > $@.txt
	$(INSTALL) --constraint .ci/constraints.txt --requirement $@.txt
	touch $@
