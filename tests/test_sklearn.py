"""The scikit-learn estimators."""

import pickle
import sys
import tracemalloc

import numpy as np
import pytest

pytest.importorskip("sklearn")

from nets import assert_close, conv, dropout, every_layer, run_python
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from hcnn.sklearn import HCNNClassifier, HCNNRegressor

both = pytest.mark.parametrize("kind", [HCNNClassifier, HCNNRegressor])
X = np.random.default_rng(0).standard_normal((200, 12))
VALUES = X[:, 0] + X[:, 1]
Y = (VALUES > 0).astype(int)  # Serves as labels and as values.


def quick(kind, **settings):
    return kind(**{"layers": [4], "epochs": 10, "learning_rate": 0.02, "random_state": 0, **settings})


def bits(model):
    return model.network_.get_weights().tobytes()


def constant_rate(epoch):
    return 0.01


def unmet_checks(estimator):
    reason = "with mini-batches, a weight of 2 is not the same as a repeated row"
    return {f"check_sample_weight_equivalence_on_{data}_data": reason for data in ("dense", "sparse")}


@parametrize_with_checks([HCNNClassifier(), HCNNRegressor()], expected_failed_checks=unmet_checks)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_defaults_reach_97_percent_on_digits():
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    scores = cross_val_score(HCNNClassifier(random_state=0), *load_digits(return_X_y=True), cv=folds)
    assert scores.mean() >= 0.97


def test_a_parallel_grid_search_of_a_pipeline_shares_out_the_cores():
    code = """
        import os
        os.environ.pop("OMP_NUM_THREADS", None)
        import joblib, numpy as np
        from sklearn.model_selection import GridSearchCV
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import MinMaxScaler
        from hcnn._core.threads import team_size
        from hcnn.sklearn import HCNNClassifier

        x = np.random.default_rng(0).standard_normal((200, 6))
        pipeline = make_pipeline(MinMaxScaler(), HCNNClassifier(layers=[4], epochs=20, random_state=0))
        grid = {"hcnnclassifier__learning_rate": [0, 0.02], "hcnnclassifier__n_jobs": [None, -1]}
        scoring = {"accuracy": "accuracy", "threads": lambda fit, x, y: team_size(fit[-1].network_._threads)}
        search = GridSearchCV(pipeline, grid, scoring=scoring, refit="accuracy", cv=2, n_jobs=2)
        search.fit(x, x[:, 0] > 0)
        assert search.best_params_["hcnnclassifier__learning_rate"] == 0.02 and search.best_score_ > 0.9
        assert max(search.cv_results_["mean_test_threads"]) <= max(1, joblib.cpu_count() // 2)
    """
    run_python(code)


@pytest.mark.parametrize("outputs", [1, 3])
def test_the_regressor_is_a_reservoirpy_readout(outputs):
    nodes = pytest.importorskip("reservoirpy.nodes")
    phase = 0.2 * np.arange(500)[:, None]
    x, y = np.sin(phase), np.sin(phase + 0.2 * np.arange(1, outputs + 1))
    readout = nodes.ScikitLearnNode(HCNNRegressor, layers=[8], epochs=30)
    model = nodes.Reservoir(20, sr=0.5, seed=0) >> readout
    model.fit(x[:400], y[:400], warmup=20)
    assert isinstance(readout.instances.random_state, np.random.RandomState)
    assert readout.instances.network_.num_outputs == outputs
    assert_close(model.run(x[400:-1]), y[400:-1], 0.2)
    assert_close(model(x[-1]), y[-1], 0.2)


@pytest.mark.parametrize(
    ("features", "settings", "dim"),
    [(1, {}, 3), (8, {}, 3), (9, {}, 4), (9, {"dim": 6}, 6), (12, {"input_channels": 2}, 3)],
)
def test_it_picks_the_cube_and_shows_what_the_network_gets(features, settings, dim):
    x = 5 + 3 * X[:, :features]
    model = quick(HCNNRegressor, **settings).fit(x, VALUES)
    inputs = ((x - model.input_offset_) / model.input_scale_).reshape(len(x), model.input_channels, -1)
    outputs = model.network_.predict(inputs)[:, 0] * model.target_scale_ + model.target_offset_
    assert model.network_.dim == dim
    assert np.array_equal(model.predict(x), outputs)


def test_units_do_not_matter_even_beyond_the_digits_of_float32():
    x, y = X * np.logspace(-9, 50, 12), np.column_stack([1e12 + VALUES, 1e-9 * X[:, 2]])
    x[:, 0], x[:, -1] = 1.7e9 + X[:, 0], 7
    model = quick(HCNNRegressor).fit(x[:150], y[:150])
    errors = (model.predict(x[150:]) - y[150:]).std(axis=0)
    assert (errors < 0.3 * y.std(axis=0)).all()


def test_the_ways_to_scale():
    x, settings = 1 + X * np.arange(1, 13), {"epochs": 1, "input_channels": 2}
    expected = {"feature": x.std(axis=0), "channel": np.repeat([x[:, :6].std(), x[:, 6:].std()], 6), None: 1}
    for way, scale in expected.items():
        model = quick(HCNNRegressor, scale_inputs=way, scale_targets=False, **settings).fit(x, VALUES)
        np.testing.assert_allclose(model.input_scale_, scale)
    assert (model.input_offset_.any(), model.target_offset_, model.target_scale_) == (False, 0, 1)


@every_layer
def test_every_layer_kind_trains_clones_and_pickles(spec):
    model = clone(quick(HCNNClassifier, layers=[4, spec, conv(4).to_dict()])).fit(X, Y)
    assert model.network_.layers == [conv(4), spec, conv(4)]
    assert model.history_["loss"][-1] < model.history_["loss"][0]
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), model.predict_proba(X))


def test_the_default_scaling_keeps_the_mean_readouts_symmetry():
    x, layers = X[:, :8] + np.arange(8), [conv(4, isotropic=True, norm="instance"), dropout(0.1), 4]
    model = quick(HCNNRegressor, layers=layers, readout="mean").fit(x, VALUES)
    assert_close(model.predict(x[:, np.arange(8) ^ 5]), model.predict(x), 1e-5)


@pytest.mark.parametrize("names", [["no", "yes"], [-7, 10**12], [False, True]])
def test_any_label_type(names):
    model, y = quick(HCNNClassifier), np.array(names)[Y]
    assert model.fit(X, y).score(X, y) > 0.9
    assert model.predict(X).dtype == y.dtype
    assert_close(1 / (1 + np.exp(-model.decision_function(X))), model.predict_proba(X)[:, 1], 1e-12)


@both
def test_frames_and_sparse_matrices_give_the_bits_of_arrays(kind):
    pandas = pytest.importorskip("pandas")
    expected = quick(kind, early_stopping=True).fit(X, Y)
    for x in sparse.csc_matrix(X), pandas.DataFrame(X, dtype="Float64").add_prefix("x"):
        model = quick(kind, early_stopping=True).fit(x, pandas.Series(Y))
        assert bits(model) == bits(expected)
        assert np.array_equal(model.predict(x), expected.predict(X))
    assert model.set_output(transform="pandas").transform(x).shape == (200, 64)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(x[x.columns[::-1]])


def test_sparse_input_is_never_dense_as_a_whole(monkeypatch):
    monkeypatch.setattr("hcnn._scaling.PIECE_VALUES", 10_000)
    x = sparse.random(2000, 500, 0.01, "csr", random_state=0)
    model = quick(HCNNRegressor, layers=[1], epochs=1).fit(x[:9], np.arange(9))  # Late imports happen here.
    tracemalloc.start()
    predictions = model.fit(x, np.arange(2000)).predict(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 2000 * 500 / 2
    assert predictions[-1] == model.predict(x[-1:])[0]


@both
def test_a_row_of_weight_zero_is_absent_and_the_weights_unit_does_not_matter(kind):
    x = np.vstack([X[:100], 1e6 * X[100:]])
    weights = np.repeat([2.0**-40, 0], 100)
    assert bits(quick(kind).fit(x, Y, sample_weight=weights)) == bits(quick(kind).fit(X[:100], Y[:100]))


def test_class_weights_are_sample_weights():
    y = np.where(np.arange(200) < 40, "rare", "common")
    expected = quick(HCNNClassifier).fit(X, y, sample_weight=np.where(y == "rare", 4, 1))
    assert bits(expected) != bits(quick(HCNNClassifier).fit(X, y))
    for class_weight in "balanced", {"rare": 4}:
        assert bits(quick(HCNNClassifier, class_weight=class_weight).fit(X, y)) == bits(expected)


@both
def test_partial_fit_and_warm_start_go_on_exactly(kind):
    settings = {"learning_rate": constant_rate, "layers": [4, dropout(0.2)]}
    whole, partial = quick(kind, epochs=4, **settings).fit(X, Y), quick(kind, **settings)
    warm = quick(kind, epochs=2, warm_start=True, **settings).fit(X, Y).fit(X, Y)
    for _ in range(4):
        partial = pickle.loads(pickle.dumps(partial))
        partial.partial_fit(X, Y, **({"classes": [0, 1]} if kind is HCNNClassifier else {}))
    assert bits(whole) == bits(warm) == bits(partial)
    with pytest.raises(ValueError, match="cannot change while training goes on"):
        warm.set_params(readout="mean").fit(X, Y)
    assert warm.set_params(warm_start=False).fit(X, Y).network_.readout == "mean"


def test_partial_fit_takes_batches_that_lack_a_class_and_refuses_strangers():
    model = quick(HCNNClassifier, class_weight={"a": 2})
    with pytest.raises(ValueError, match="needs classes"):
        model.partial_fit(X[:1], ["b"])
    before = bits(model.partial_fit(X[:1], ["b"], classes=["c", "b", "a"]))
    with pytest.raises(ValueError, match="y has 'd' at row 1"):
        model.partial_fit(X[:2], ["a", "d"])
    with pytest.raises(ValueError, match="those of the first call"):
        model.partial_fit(X[:1], ["a"], classes=["a", "b"])
    with pytest.raises(ValueError, match="as a dict"):
        model.set_params(class_weight="balanced").partial_fit(X[:1], ["a"])
    assert (bits(model), model.predict_proba(X).shape) == (before, (200, 3))


def test_later_targets_must_have_as_many_outputs():
    with pytest.raises(ValueError, match="y has 1 outputs, and earlier calls had 2"):
        quick(HCNNRegressor).partial_fit(X, X[:, :2]).partial_fit(X, VALUES)


@both
def test_early_stopping(kind):
    model = quick(kind, epochs=200, early_stopping=True, patience=3).fit(X, Y[::-1])
    assert model.n_iter_ == np.argmin(model.history_["val_loss"]) + 4 < 200


def test_the_learned_features_feed_a_ridge_model():
    y = np.abs(X[:, 0])
    pipeline = make_pipeline(quick(HCNNRegressor, layers=[8], epochs=30), Ridge()).fit(X[:150, :4], y[:150])
    assert pipeline.score(X[150:, :4], y[150:]) > 0.8
    assert len(pipeline[0].get_feature_names_out()) == pipeline[1].n_features_in_ == 64


def test_random_state_fixes_the_result_and_n_jobs_does_not(eager_threads):
    assert len({bits(quick(HCNNRegressor, epochs=1, n_jobs=n).fit(X, Y)) for n in (None, -2, 1, 2)}) == 1
    assert bits(quick(HCNNRegressor).fit(X, Y)) != bits(quick(HCNNRegressor, random_state=1).fit(X, Y))
    assert quick(HCNNRegressor, n_jobs=3, epochs=1).fit(X, Y).network_._threads == 3


def test_the_bar_shows_only_when_verbose(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    for verbose in 0, 1:
        quick(HCNNRegressor, verbose=verbose).fit(X, Y)
        assert ("loss=" in capsys.readouterr().err) == verbose


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"layers": 16}, "layers must be a list"),
        ({"layers": []}, "at least one conv"),
        ({"dim": 3}, "dim, for 12 features, must be at least 4"),
        ({"input_channels": 5}, "does not divide"),
        ({"scale_inputs": True}, "scale_inputs, unless None, must be one of"),
        ({"epochs": 0}, "epochs must be"),
        ({"class_weight": {0: -1}}, "class_weight has the negative weight"),
        ({"early_stopping": True, "validation_fraction": 1}, "between 0 and 1"),
        ({"n_jobs": 0}, "n_jobs must not be 0"),
    ],
)
def test_a_bad_parameter_is_named_and_leaves_no_half_fitted_model(settings, message):
    model, fitted = quick(HCNNClassifier, epochs=1), quick(HCNNClassifier, epochs=1).fit(X, Y)
    before = fitted.predict_proba(X)
    for each in model, fitted:
        with pytest.raises(ValueError, match=message):
            each.set_params(**settings).fit(X, Y)
    assert np.array_equal(fitted.predict_proba(X), before)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_a_value_beyond_float32_is_placed():
    x = X.copy()
    x[77, 3] = 1e300
    with pytest.raises(ValueError, match="float32 at row 77"):
        quick(HCNNRegressor, scale_inputs=None).fit(x, Y)


def test_a_missing_extra_is_named():
    result = run_python("import sys; sys.modules['sklearn'] = None; import hcnn.sklearn", check=False)
    assert "hcnn[sklearn]" in result.stderr


def test_a_refused_refit_leaves_the_last_model():
    x = np.random.default_rng(0).standard_normal((20, 8))
    model = HCNNRegressor(epochs=1).fit(x, x[:, 0])
    before = model.predict(x)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(x[:, :5], np.full(20, np.nan))
    assert np.array_equal(model.predict(x), before)


def test_partial_fit_follows_a_schedule():
    model = HCNNRegressor(learning_rate=lambda epoch: 0.1 / (1 + epoch))
    rates = [model.partial_fit(np.eye(8), np.arange(8)).history_["learning_rate"] for _ in range(2)]
    assert rates == [[0.1], [0.05]]
