import numpy as np
from numpy.typing import NDArray

from hcnn._core.layer import Layer

class LayerCall:
    def __init__(
        self, layer: Layer, weights: NDArray[np.float32], x: NDArray[np.float32], threads: int
    ) -> None: ...
    def forward(self, y: NDArray[np.float32]) -> None: ...
    def backward(
        self,
        y: NDArray[np.float32],
        dy: NDArray[np.float32],
        dx: NDArray[np.float32] | None,
        gradients: NDArray[np.float32],
    ) -> None: ...
