"""The main job from end to end, on generated truth tables or on a folder of images."""

import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hcnn._errors import InputError
from hcnn._model import HCNN
from hcnn._runtime import runtime_info
from hcnn._specs import LayerSpec
from hcnn.datasets import load_idx, make_boolean_functions
from hcnn.metrics import evaluate_classification

Split = tuple[NDArray[Any], NDArray[Any]]


class Demo(NamedTuple):
    title: str
    net: HCNN
    train: Split
    test: Split
    settings: dict[str, Any]


def boolean_functions() -> Demo:
    x, y = make_boolean_functions(6000, dim=6)
    layers = [LayerSpec.conv(32, isotropic=True)] * 3
    net = HCNN.from_layers(layers, dim=6, num_outputs=5, readout="mean")
    settings = {"epochs": 20, "batch_size": 32, "learning_rate": 1e-2}
    title = "Telling five families of Boolean functions apart by their truth tables"
    return Demo(title, net, (x[:5000], y[:5000]), (x[5000:], y[5000:]), settings)


def images(folder: Path) -> Demo:
    (x, y), (x_test, y_test) = _read_split(folder, "train"), _read_split(folder, "t10k", "test")
    if x.shape[1:] != x_test.shape[1:]:
        raise InputError(
            f"the training images in {folder} are {x.shape[1:]}, and the test images {x_test.shape[1:]}"
        )
    mean, deviation = x[:5000].mean(), x[:5000].std() or 1
    x, x_test = (_on_cube((pixels - np.float32(mean)) / np.float32(deviation)) for pixels in (x, x_test))
    layers = [LayerSpec.conv(16)] * 3
    net = HCNN.from_layers(
        layers, dim=x.shape[1].bit_length() - 1, num_outputs=int(max(y.max(), y_test.max())) + 1
    )
    settings = {"epochs": 6, "batch_size": 128, "learning_rate": 1e-3, "weight_decay": 0.05}
    return Demo(f"Classifying the images in {folder}", net, (x, y), (x_test, y_test), settings)


def run(demo: Demo) -> None:
    info = runtime_info()
    print(f"{demo.title}\n{len(demo.train[0]):,} samples, {info.isa} kernels, threads: {info.threads}\n")
    print(demo.net.summary(), end="\n\n", flush=True)
    start = time.perf_counter()
    history = demo.net.fit(*demo.train, **demo.settings, progress=True)
    seconds = time.perf_counter() - start
    speed = history.epochs * len(demo.train[0]) / seconds
    print(f"\ntrained in {seconds:.1f} s at {speed:,.0f} samples per second")
    print(f"test accuracy: {evaluate_classification(demo.net, *demo.test).accuracy:.2f}%")
    with tempfile.TemporaryDirectory() as folder:
        demo.net.save(Path(folder, "demo"))
        reloaded = HCNN.load(Path(folder, "demo"))
    print(f"after saving and reloading: {evaluate_classification(reloaded, *demo.test).accuracy:.2f}%")


def _read_split(folder: Path, *prefixes: str) -> Split:
    pixels, labels = (load_idx(_find(folder, prefixes, part)) for part in ("images", "labels"))
    if pixels.ndim != 3 or labels.shape != pixels.shape[:1] or not pixels.size:
        raise InputError(f"{folder} has images of shape {pixels.shape} with labels of shape {labels.shape}")
    return pixels, labels


def _find(folder: Path, prefixes: tuple[str, ...], part: str) -> Path:
    for path in sorted(folder.iterdir()):
        if (
            path.is_file()
            and f"{part}-idx" in path.name.replace(".", "-")
            and any(word in path.name for word in prefixes)
        ):
            return path
    raise FileNotFoundError(f"{folder} has no IDX file named like {prefixes[0]}-{part}-idx*")


def _on_cube(pixels: NDArray[Any]) -> NDArray[Any]:
    """Pads each side to a power of two, so that a bit flip moves along a row or a column."""
    spare = [max(4, 1 << (side - 1).bit_length()) - side for side in pixels.shape[1:]]
    padding = [(0, 0), *((extra // 2, extra - extra // 2) for extra in spare)]
    return np.pad(pixels, padding, constant_values=pixels.min()).reshape(len(pixels), -1)
