from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from hcnn._core.layer import Layer
from hcnn._core.optim import Parameters
from hcnn._core.readout import Readout

class Network:
    seconds: NDArray[np.float64] | None
    def __init__(
        self,
        layers: Sequence[Layer],
        readout: Readout,
        parameters: Parameters,
        check_memory: Callable[[int], None],
    ) -> None: ...
    def reserve(self, training: bool, threads: int) -> None: ...
    def poison(self) -> None: ...
    def predict(
        self, x: NDArray[np.float32], out: NDArray[np.float32], features_only: bool, threads: int
    ) -> None: ...
    def backpropagate(
        self,
        x: NDArray[np.float32],
        labels: NDArray[np.intp] | None,
        values: NDArray[np.float32] | None,
        class_weights: NDArray[np.float32] | None,
        sample_weights: NDArray[np.float32] | None,
        seed: int,
        input_gradients: NDArray[np.float32] | None,
        threads: int,
    ) -> float: ...
