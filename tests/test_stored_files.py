"""The files in data/ are released formats: add to them, and never write one again.

expected.json holds what each network gave before it was stored.
"""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from nets import assert_close, conv, dropout, pool
from numpy.testing import assert_array_equal

from hcnn import HCNN, HCNNConfig, OptimizerType, SpatialAugmenter, SpatialEmbedder, TaskType, TrainParams
from hcnn.cube import random_symmetry

DATA = Path(__file__).parent / "data"
EXPECTED = json.loads((DATA / "expected.json").read_text())
X = (np.arange(72).reshape(6, 12) * 7 % 11 - 5) / 4
LABELS, VALUES = np.arange(6) % 3, X[:, :2]
CLASSIFIER = [conv(2, "tanh_pade", use_bias=False, bn=True), pool("avg"), conv(1, "leaky_relu"), pool("max")]
REGRESSOR = [
    conv(2, "tanh", norm="instance"),
    dropout(0.25),
    conv(3, "tanh_pade", isotropic=True),
    dropout(0.125, channels=True),
]


def unpickle(name):
    return pickle.loads((DATA / f"{name}.pickle").read_bytes())


def assert_holds(net, name, layers):
    assert net.layers == layers
    assert (net.dim, net.input_channels, net.num_outputs, net.task, net.readout) == (
        (4, 1, 3, TaskType.Classification, "flatten")
        if layers is CLASSIFIER
        else (3, 2, 2, TaskType.Regression, "mean")
    )
    assert_array_equal(net.get_weights(), np.float32(EXPECTED[name]["weights"]))
    assert_close(net.predict(X).ravel(), EXPECTED[name]["outputs"], 1e-5)


def assert_trains_on(net, name, y):
    net.train_epoch(X, y, 2)
    assert_close(net.get_weights(), EXPECTED[name]["next_weights"], 1e-5)


@pytest.mark.parametrize(("name", "layers"), [("model_v1", CLASSIFIER), ("model_v2", REGRESSOR)])
def test_a_model_with_a_trailer(name, layers, tmp_path):
    for path in DATA / name, shutil.copy(DATA / f"{name}.hcnw", tmp_path):
        net = HCNN.load(path)
        assert_holds(net, name, layers)
        with pytest.warns(UserWarning, match="trained on 12"):
            net.predict(X[:, :5])


def test_a_model_that_ends_at_its_blob():
    assert (DATA / "bare.hcnw").stat().st_size == 44 + 4 * len(EXPECTED["model_v1"]["weights"])
    assert_holds(HCNN.load(DATA / "bare"), "model_v1", CLASSIFIER)


@pytest.mark.parametrize("name", ["model_v1", "model_v2"])
def test_a_model_is_still_written_byte_for_byte(name, tmp_path):
    HCNN.load(DATA / name).save(tmp_path / name)
    for file in f"{name}.hcnw", f"{name}.arch.json":
        assert (tmp_path / file).read_bytes() == (DATA / file).read_bytes()


def test_a_checkpoint():
    net = HCNN.load_checkpoint(DATA / "checkpoint_v1.npz")
    assert_holds(net, "checkpoint_v1", CLASSIFIER)
    assert_trains_on(net, "checkpoint_v1", LABELS)


@pytest.mark.parametrize(("epochs", "kept"), [(3, "best_weights"), (4, "final_weights")])
def test_a_checkpoint_of_fit_after_three_epochs(epochs, kept, tmp_path):
    assert_holds(HCNN.load_checkpoint(DATA / "fit_v1.npz"), "fit_v1", CLASSIFIER)
    net = HCNN.from_layers(CLASSIFIER, dim=4, num_outputs=3)
    history = net.fit(
        X,
        LABELS,
        epochs=epochs,
        batch_size=2,
        learning_rate=lambda epoch: 0.02,
        seed=3,
        validation_data=(X, LABELS[::-1]),
        keep_best="loss",
        checkpoint=shutil.copy(DATA / "fit_v1.npz", tmp_path),
        resume=True,
    )
    for name in "loss", "val_loss":
        assert_close(history[name], EXPECTED["fit_v1"][name][:epochs], 1e-5)
    assert_close(net.get_weights(), EXPECTED["fit_v1"][kept], 1e-5)


def test_a_pickle():
    net = unpickle("pickle_v2")
    assert_holds(net, "pickle_v2", REGRESSOR)
    assert net.note == "kept"
    assert_trains_on(net, "pickle_v2", VALUES)


def test_the_state_of_a_version_1_pickle():
    arch = json.loads((DATA / "bare.arch.json").read_text())
    weights, net = np.float32(EXPECTED["model_v1"]["weights"]), HCNN.__new__(HCNN)
    keys = {"arch": arch, "weights": weights, "num_threads": 1, "optimizer": "SGD"}
    net.__setstate__({"format": "hcnn_pickle", "version": 1, **keys})
    assert_holds(net, "model_v1", CLASSIFIER)
    assert net.optimizer.name == "SGD"


@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")  # From another scikit-learn version.
def test_pickled_estimators_predict_and_train_on():
    pytest.importorskip("sklearn")
    (classifier, regressor), expected = unpickle("estimators_v1"), EXPECTED["estimators_v1"]
    assert classifier.classes_.tolist() == ["a", "b", "c"]
    assert_close(classifier.predict_proba(X).ravel(), expected["probabilities"], 1e-5)
    assert regressor.predict(X).shape == (6,)
    assert_close(regressor.predict(X), expected["values"], 1e-5)
    assert_close(regressor.history_["loss"], expected["loss"], 1e-5)

    classifier.partial_fit(X, list("abcabc"))
    assert_close(classifier.predict_proba(X).ravel(), expected["next_probabilities"], 1e-5)
    assert_close(regressor.partial_fit(X, VALUES[:, 0]).predict(X), expected["next_values"], 1e-5)


def test_pickled_torch_modules():
    torch = pytest.importorskip("torch")
    from hcnn.torch import from_torch

    models = torch.load(DATA / "torch_v1.pt", weights_only=False).eval()
    for model, name, layers in zip(models, ("model_v1", "model_v2"), (CLASSIFIER, REGRESSOR), strict=True):
        outputs = model(torch.tensor(X, dtype=torch.float32)).numpy(force=True)
        assert_close(outputs.ravel(), EXPECTED[name]["outputs"], 1e-5)
        assert_holds(from_torch(model), name, layers)


def test_pickled_settings_and_history():
    stored, image = unpickle("settings_v1"), X[:, :6]
    assert stored["params"] == TrainParams(0.5, class_weights=[1, 2, 3])
    assert stored["symmetry"] == random_symmetry(4, permute=False)
    assert stored["config"] == HCNNConfig(4, 3, layers=CLASSIFIER, optimizer=OptimizerType.SGD, weight_seed=7)
    embedder = SpatialEmbedder(5, "DualPlaneResize", pad_value=-1, plane_side=3)
    assert_array_equal(stored["embedder"].embed(image), embedder.embed(image))
    augmenter = SpatialAugmenter(rot_deg_max=20, shift_max=1, noise_sigma=0.1)
    assert_array_equal(stored["augmenter"].apply(image), augmenter.apply(image))
    assert_close(stored["history"]["loss"], EXPECTED["settings_v1"]["loss"], 1e-5)
    assert stored["history"].best_epoch == 1
