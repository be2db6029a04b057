"""The networks that are timed. Only names that hcnn and the peer share are used to build them."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

Call = Callable[[], object]
# Low enough that no timed network drifts into dead relus or divergence.
LEARNING_RATE = 1e-5


def conv(c_out: int, activation: str = "relu", bn: bool = False, **more: Any) -> dict[str, Any]:
    return {"kind": "conv", "c_out": c_out, "activation": activation, "use_bn": bn, **more}


def pool(pool_type: str) -> dict[str, Any]:
    return {"kind": "pool", "pool_type": pool_type}


@dataclass(frozen=True)
class Workload:
    dim: int
    layers: list[dict[str, Any]]
    outputs: int
    batch: int
    floor: float = 0  # Times the peer's speed with AVX-512. The other vector instruction sets need half.
    regression: bool = False
    channels: int = 1

    def build(self, library: ModuleType, threads: int = 1) -> Any:
        return library.HCNN.from_layers(
            self.layers,
            dim=self.dim,
            num_outputs=self.outputs,
            input_channels=self.channels,
            task=library.TaskType.Regression if self.regression else library.TaskType.Classification,
            num_threads=threads,
        )

    def data(self, rows: int | None = None) -> tuple[NDArray[np.float32], NDArray[Any]]:
        rng, rows = np.random.default_rng(0), rows or self.batch
        x = rng.standard_normal((rows, self.channels << self.dim), np.float32)
        if self.regression:
            return x, rng.standard_normal((rows, self.outputs), np.float32)
        return x, rng.integers(self.outputs, size=rows, dtype=np.int32)

    def calls(self, library: ModuleType, threads: int = 1) -> dict[str, Call]:
        """The public calls on one new network, by name."""
        net, (x, y) = self.build(library, threads), self.data()
        net.set_train_defaults(library.TrainParams(learning_rate=LEARNING_RATE))
        target = y[0] if self.regression else int(y[0])
        return {
            "train_batch": lambda: net.train_batch(x, y),
            "forward_batch": lambda: net.forward_batch(x),
            "train_step": lambda: net.train_step(x[0], target),
            "predict": lambda: net.predict(x[0]),
        }

    def flops(self, call: str) -> int:
        """The direct method's, for a batch. Training adds both gradients, but not the input's."""
        channels, dim, products = self.channels, self.dim, []
        for layer in self.layers:
            if layer["kind"] == "conv":
                products.append(channels * layer["c_out"] * (dim + 1) << dim)
                channels = layer["c_out"]
            else:
                dim -= 1
        forward = sum(products) + (self.outputs * channels << dim)
        return 2 * self.batch * (3 * forward - products[0] if call == "train_batch" else forward)


BATCH_CALLS = ("train_batch", "forward_batch")
WORKLOADS = {
    "image": Workload(11, [conv(16), conv(16), conv(16)], outputs=10, batch=256, floor=40),
    "series": Workload(10, [conv(16), conv(16, "tanh")], outputs=1, batch=32, floor=35, regression=True),
    "pooled": Workload(
        10, [conv(32, bn=True), pool("max"), conv(64, bn=True), pool("max")], outputs=10, batch=64, floor=40
    ),
    "large": Workload(16, [conv(8), pool("avg"), conv(8), pool("max")], outputs=4, batch=4, floor=12),
    "readout": Workload(10, [conv(1, "tanh")], outputs=10, batch=32, floor=6),
    "tiny": Workload(6, [conv(8), pool("max"), conv(8)], outputs=3, batch=32, floor=8),
}
