from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

class Parameters:
    count: int
    steps: int
    def __init__(self, segments: Iterable[tuple[int, int, str]], aligned_at: int) -> None: ...
    @property
    def weights(self) -> NDArray[np.float32]: ...
    @property
    def gradients(self) -> NDArray[np.float32]: ...
    @property
    def moments(self) -> tuple[NDArray[np.float32], NDArray[np.float32]] | None: ...
    def assign(self, weights: NDArray[np.float32]) -> None: ...
    def training_bytes(self) -> int: ...
    def allocate_training_state(self) -> None: ...
    def clear_moments(self) -> None: ...
    def update(
        self,
        adam: bool,
        rate: float,
        decay: float,
        beta1: float,
        beta2: float,
        eps: float,
        statistics: bool,
        threads: int,
    ) -> bool: ...
