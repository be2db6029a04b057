"""Scores of outputs against checked targets."""

from dataclasses import dataclass

import numpy as np

from hcnn._arrays import Floats, Source
from hcnn._data import Labels


@dataclass(frozen=True)
class ClassEval:
    """The mean unweighted cross-entropy, and the accuracy in percent."""

    loss: float
    accuracy: float
    correct: int
    count: int


@dataclass(frozen=True)
class RegEval:
    """The mean squared error and the targets' variance, over all outputs. `r2` is 0 for variance 0."""

    mse: float
    target_var: float
    r2: float
    count: int


def classification(outputs: Floats, labels: Labels) -> ClassEval:
    loss, correct, count = 0.0, 0, len(labels)
    for rows in Source("outputs", outputs).pieces():
        logits, truth = outputs[rows].astype(np.float64), labels[rows]
        logits -= logits.max(axis=1, keepdims=True)
        loss += float(np.sum(np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(len(truth)), truth]))
        correct += int(np.count_nonzero(logits.argmax(axis=1) == truth))
    return ClassEval(loss / count, 100 * correct / count, correct, count)


def regression(outputs: Floats, targets: Source) -> RegEval:
    mean = sum(float(targets.read(rows).sum(dtype=np.float64)) for rows in targets.pieces()) / outputs.size
    mse = variance = 0.0
    for rows in targets.pieces():
        truth = targets.read(rows).astype(np.float64)
        mse += float(np.square(outputs[rows] - truth).sum()) / outputs.size
        variance += float(np.square(truth - mean).sum()) / outputs.size
    return RegEval(mse, variance, 1 - mse / variance if variance > 0 else 0.0, len(outputs))
