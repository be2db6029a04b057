"""The scripts of docs/examples, at a small size."""

import re
import struct
from pathlib import Path

import numpy as np
import pytest
from nets import run_python

EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"


def run_example(name, *arguments):
    """The decimal numbers that it prints."""
    code = "import runpy, sys; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
    result = run_python(code, EXAMPLES / f"{name}.py", *arguments, MPLBACKEND="Agg")
    assert "Warning" not in result.stderr
    return [float(number) for number in re.findall(r"-?\d+\.\d+(?:e[-+]\d+)?", result.stdout)]


def write_idx(path, array):
    header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
    path.write_bytes(header + array.astype(np.uint8).tobytes())


@pytest.mark.parametrize("variant", [[], ["--upright"]], ids=["published", "upright"])
def test_image_recipe(variant, tmp_path):
    for prefix, count in ("train", 24), ("t10k", 10):
        labels = np.arange(count) % 2
        images = np.zeros((count, 28, 28))
        images[labels == 0, :14], images[labels == 1, 14:] = 255, 255
        write_idx(tmp_path / f"{prefix}-images-idx3-ubyte", images)
        write_idx(tmp_path / f"{prefix}-labels-idx1-ubyte", labels)
    checkpoint = tmp_path / "run.npz"
    accuracies = run_example(
        "image_recipe", tmp_path, "--epochs=4", "--hold-out=4", "--checkpoint", checkpoint, *variant
    )
    assert accuracies == [100, 100]
    assert checkpoint.exists()


def test_reservoir_series(tmp_path):
    pytest.importorskip("matplotlib")
    plot = tmp_path / "curves.png"
    last, best = run_example("reservoir_series", "--dim=6", "--steps=512", "--epochs=10", "--plot", plot)
    assert best <= last < 1e-3
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_online_learning():
    first, learned, after_the_change, learned_again = run_example("online_learning", "--steps=2000")
    assert learned < first / 3
    assert learned_again < after_the_change / 3


def test_reservoirpy_readout():
    pytest.importorskip("sklearn")
    pytest.importorskip("reservoirpy")
    ours, ridge = run_example("reservoirpy_readout", "--units=32", "--steps=800", "--epochs=20")
    assert min(ours, ridge) > 0.9
