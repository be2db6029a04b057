"""Imported first, so that a checkout without its compiled core says how to get one."""

from importlib.util import find_spec

if find_spec("hcnn._core.network") is None:
    raise ImportError(
        "hcnn's compiled core is not built for this Python. In the checkout, run `make build` and use "
        "`.venv/bin/python`, or run `pip install -e .` to build it for this Python."
    )
