"""Fast convolutional networks on Boolean hypercubes. `HCNN` is the place to start."""

from hcnn import _require_build  # noqa: F401
from hcnn._enums import Activation, OptimizerType, PoolType, TaskType
from hcnn._history import History
from hcnn._model import HCNN
from hcnn._optimizer import TrainParams
from hcnn._runtime import runtime_info
from hcnn._version import __version__
from hcnn.arch import (
    ARCH_FORMAT,
    ARCH_VERSION,
    ArchParamSummary,
    HCNNConfig,
    LayerSpec,
    apply_arch,
    summarize_arch,
)
from hcnn.metrics import ClassEval, RegEval, cosine_lr, evaluate_classification, evaluate_regression
from hcnn.spatial import SpatialAugmenter, SpatialEmbedder, SpatialEmbedMode, SpatialEmbedPlan

__all__ = [
    "ARCH_FORMAT",
    "ARCH_VERSION",
    "HCNN",
    "Activation",
    "ArchParamSummary",
    "ClassEval",
    "HCNNConfig",
    "History",
    "LayerSpec",
    "OptimizerType",
    "PoolType",
    "RegEval",
    "SpatialAugmenter",
    "SpatialEmbedMode",
    "SpatialEmbedPlan",
    "SpatialEmbedder",
    "TaskType",
    "TrainParams",
    "__version__",
    "apply_arch",
    "cosine_lr",
    "evaluate_classification",
    "evaluate_regression",
    "runtime_info",
    "summarize_arch",
]

# A pickle names a class by its module, so that name must outlive any move of the private modules.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
