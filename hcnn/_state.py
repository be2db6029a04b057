"""Everything that a network's future depends on, as plain data. Files and pickles are made from this."""

from dataclasses import dataclass, field

from hcnn._architecture import Architecture
from hcnn._arrays import Floats
from hcnn._optimizer import Optimizer, TrainParams

DEFAULT_SEED = 42


@dataclass
class State:
    architecture: Architecture
    weights: Floats | None = None  # None until the weights are initialised.
    moments: tuple[Floats, Floats] | None = None  # None for all zeros.
    steps: int = 0
    seed: int = DEFAULT_SEED  # Of the initial weights, and of the dropout masks.
    trained_width: int | None = None
    optimizer: Optimizer = field(default_factory=Optimizer)
    defaults: TrainParams = field(default_factory=TrainParams)
