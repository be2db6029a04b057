"""Scores of a network on a data set, and the cosine schedule."""

from numpy.typing import ArrayLike

from hcnn import _data, _scores
from hcnn._model import HCNN, checked_net
from hcnn._optimizer import cosine_lr
from hcnn._scores import ClassEval, RegEval

__all__ = ["ClassEval", "RegEval", "cosine_lr", "evaluate_classification", "evaluate_regression"]


def evaluate_classification(net: HCNN, x: ArrayLike, targets: ArrayLike) -> ClassEval:
    """The mean unweighted cross-entropy and the accuracy in percent, for one label a row."""
    outputs = checked_net(net).forward_batch(x)
    return _scores.classification(outputs, _data.labels("targets", targets, *outputs.shape))


def evaluate_regression(net: HCNN, x: ArrayLike, targets: ArrayLike) -> RegEval:
    """The mean squared error over all outputs, the variance of all targets, and R^2."""
    outputs = checked_net(net).forward_batch(x)
    return _scores.regression(outputs, _data.regression_values("targets", targets, *outputs.shape))
