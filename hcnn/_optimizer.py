"""The settings of an update: those of the optimiser, those of each call, and the rate's schedule."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hcnn import _data, _settings
from hcnn._architecture import Architecture
from hcnn._enums import OptimizerType, TaskType
from hcnn._errors import InputTypeError


@dataclass
class TrainParams:
    """The settings of one training call.

    `momentum` is for SGD only. `weight_decay` touches conv kernels and the readout matrix.
    `train_epoch` goes through the rows in order for `shuffle_seed=0`, and otherwise in the permutation
    that the seed fixes. `class_weights` scale each class's loss, and mean nothing in regression.
    """

    learning_rate: float = 1e-3
    momentum: float = 0.0
    weight_decay: float = 0.0
    shuffle_seed: int = 0
    class_weights: ArrayLike | None = None


def checked_params(params: Any, architecture: Architecture) -> TrainParams:
    """A copy with plain numbers, and class weights that are None or a float32 array."""
    if not isinstance(params, TrainParams):
        raise InputTypeError(f"params must be a TrainParams, not {type(params).__name__}")
    class_weights = None
    if params.class_weights is not None and architecture.task is TaskType.Classification:
        class_weights = _data.loss_weights(
            "class_weights", params.class_weights, architecture.num_outputs, "class"
        )
    return TrainParams(
        _settings.real("learning_rate", params.learning_rate, 0),
        _settings.real("momentum", params.momentum, 0),
        _settings.real("weight_decay", params.weight_decay, 0),
        _settings.seed("shuffle_seed", params.shuffle_seed),
        class_weights,
    )


@dataclass(frozen=True)
class Optimizer:
    kind: OptimizerType = OptimizerType.ADAM
    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8

    @classmethod
    def checked(cls, kind: Any, beta1: Any, beta2: Any, eps: Any) -> "Optimizer":
        return cls(
            _settings.choice("optimizer", kind, OptimizerType),
            _settings.real("beta1", beta1, 0, below=1),
            _settings.real("beta2", beta2, 0, below=1),
            _settings.real("eps", eps, float(np.finfo(np.float32).tiny)),
        )


def cosine_lr(lr_max: float, lr_min: float, epoch: int, num_epochs: int) -> float:
    """Half a cosine wave, from `lr_max` at epoch 0 to `lr_min` at epoch `num_epochs - 1`."""
    high, low = _settings.real("lr_max", lr_max, 0), _settings.real("lr_min", lr_min, 0)
    epoch = _settings.integer("epoch", epoch, -(2**63), 2**63)
    last = _settings.integer("num_epochs", num_epochs, -(2**63), 2**63) - 1
    if last <= 0:
        return high
    return low + (high - low) * (1 + math.cos(math.pi * min(max(epoch, 0), last) / last)) / 2
