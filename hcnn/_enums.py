"""The public enums. Their numbers are the peer's, and some are stored in files."""

import enum


class Numbered(enum.Enum):
    """Converts to `int` like the peer's enums, without being equal to a number."""

    def __index__(self) -> int:
        return int(self.value)


class Activation(Numbered):
    """A conv's activation. `TANH_PADE` is the rational approximation that the peer calls tanh."""

    NONE = 0
    RELU = 1
    LEAKY_RELU = 2
    TANH = 3
    TANH_PADE = 4


class PoolType(Numbered):
    """How a pool joins a vertex with its antipode."""

    MAX = 0
    AVG = 1


class TaskType(Numbered):
    """Selects the loss: softmax cross-entropy or half the squared error."""

    Classification = 0
    Regression = 1


class OptimizerType(Numbered):
    """SGD with momentum, or Adam with decoupled weight decay."""

    SGD = 0
    ADAM = 1
