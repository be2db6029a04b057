import copy
import inspect
import itertools
import pickle
import tracemalloc

import hypercube_cnn as peer
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from hcnn import _arrays
from hcnn._core import threads
from hcnn.spatial import SpatialAugmenter, SpatialEmbedder, SpatialEmbedMode

EVERYTHING = {
    "rot_deg_max": 12,
    "scale_min": 0.9,
    "scale_max": 1.1,
    "shift_max": 2,
    "shear_x_max": 0.15,
    "shear_y_max": 0.1,
    "elastic_alpha": 1.5,
    "elastic_sigma": 2,
    "noise_sigma": 0.03,
    "border_value": -1,
}


def pictures(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)


def both_embedders(dim, mode, *more):
    return SpatialEmbedder(dim, mode, *more), peer.SpatialEmbedder(dim, peer.SpatialEmbedMode(mode), *more)


def sources(augmenter, count=400, height=41, width=45):
    """Where each result pixel came from, as (count, 2, height, width) offsets (x, y) from the centre."""
    y, x = np.indices((height, width)) - np.array([height - 1, width - 1]).reshape(2, 1, 1) / 2
    return np.stack([augmenter.apply_batch([ramp] * count, seed=1) for ramp in (x, y)], axis=1)


def transforms(augmenter, count=400):
    """Each image's forward matrix and shift, recovered from three pixels at the centre."""
    places = sources(augmenter, count).astype(float)
    centre = places[:, :, 20, 22]
    forward = np.linalg.inv(np.stack([places[:, :, 20, 23] - centre, places[:, :, 21, 22] - centre], axis=2))
    return forward, -np.einsum("bij,bj->bi", forward, centre)


def assert_uniform(values, low, high):
    shares = np.linspace(0, 1, 9)
    assert low - 1e-4 <= values.min() <= values.max() <= high + 1e-4
    assert_allclose(np.quantile(values, shares), low + shares * (high - low), atol=0.08 * (high - low))


@pytest.mark.parametrize("mode", SpatialEmbedMode)
@pytest.mark.parametrize(
    ("dim", "height", "width", "side"),
    [
        (11, 28, 28, 0),
        (10, 17, 41, 0),
        (9, 40, 3, 7),
        (4, 4, 4, 0),
        (1, 1, 1, 0),
        (6, 1, 9, 0),
        (18, 301, 517, 23),
    ],
)
def test_embedding_matches_the_peer(isa, mode, dim, height, width, side):
    ours, theirs = both_embedders(dim, mode, -0.7, side)
    images = pictures(3, height, width)
    assert_allclose(ours.embed_batch(images), theirs.embed_batch(images), rtol=0, atol=1e-5)
    assert_array_equal(ours.embed(images[1]), ours.embed_batch(images)[1])
    for name in ["dim", "N", "capacity", "pad_value", "plane_side"]:
        assert getattr(ours, name) == getattr(theirs, name)


@pytest.mark.parametrize("mode", SpatialEmbedMode)
def test_plans_match_the_peer(mode):
    assert peer.SpatialEmbedMode(mode).name == mode.name
    ours, theirs = both_embedders(8, mode)
    for size in itertools.product(range(1, 30), repeat=2):
        if size[0] * size[1] <= 256:
            plan, expected = ours.plan(*size), theirs.plan(*size)
            names = [name for name in dir(expected) if not name.startswith("_")]
            assert [int(getattr(plan, n)) for n in names] == [int(getattr(expected, n)) for n in names]


@pytest.mark.parametrize("name", ["max_square_side", "max_dual_plane_side"])
def test_largest_sides_match_the_peer(name):
    for size in [-3, 0, 1, 2, 17, 2047, 2048, 2**30]:
        assert getattr(SpatialEmbedder, name)(size) == getattr(peer.SpatialEmbedder, name)(size)


@pytest.mark.parametrize("ours", [SpatialEmbedder, SpatialAugmenter])
def test_signatures_extend_the_peers(ours):
    def parameters(function):
        found = inspect.signature(function).parameters.values()
        return [(p.name, p.kind, getattr(p.default, "name", p.default)) for p in found]

    theirs = getattr(peer, ours.__name__)
    assert parameters(ours) == [*parameters(theirs), ("num_threads", inspect.Parameter.KEYWORD_ONLY, 0)]
    for name, method in inspect.getmembers(theirs, inspect.isfunction):
        if not name.startswith("_"):
            assert parameters(getattr(ours, name)) == parameters(method)


def test_a_flat_image_has_no_edges():
    row = SpatialEmbedder(7, "dual_plane_resize", 0.25).embed(np.full((19, 23), 0.7))
    assert_array_equal(row, np.repeat(np.float32([0.7, 0.25]), 64))


def test_an_augmenter_that_is_off_copies():
    images = 5 * pictures(2, 5, 7)
    for augmenter in [SpatialAugmenter(), SpatialAugmenter(**EVERYTHING, enabled=False)]:
        result = augmenter.apply_batch(images)
        assert_array_equal(result, images)
        assert not np.shares_memory(result, images)


@pytest.mark.parametrize("scale", [0.6, 1.7])
def test_a_fixed_zoom_matches_the_peer(isa, scale):
    zoom = {"scale_min": scale, "scale_max": scale, "border_value": 0.5}
    image = pictures(13, 18)
    assert_allclose(
        SpatialAugmenter(**zoom).apply(image), peer.SpatialAugmenter(**zoom).apply(image), atol=1e-5
    )


def test_a_shift_moves_whole_pixels_and_reads_the_border():
    image = pictures(5, 7)
    framed = np.pad(image, 1, constant_values=9)
    results = SpatialAugmenter(shift_max=1, border_value=9).apply_batch([image] * 200)
    expected = {framed[y : y + 5, x : x + 7].tobytes() for y in range(3) for x in range(3)}
    assert {result.tobytes() for result in results} == expected


def test_scale_shear_rotation_and_shift_are_uniform_and_in_that_order():
    limits = {"rot_deg_max": 30, "scale_min": 0.8, "scale_max": 1.3, "shear_x_max": 0.4, "shift_max": 3}
    forward, shift = transforms(SpatialAugmenter(**limits))
    rotation, upper = np.linalg.qr(forward)
    signs = np.sign(upper[:, 0, 0])
    assert_uniform(np.degrees(np.arcsin(rotation[:, 1, 0] * signs)) / 30, -1, 1)
    assert_uniform(abs(upper[:, 0, 0]), 0.8, 1.3)
    assert_allclose(abs(upper[:, 0, 0]), abs(upper[:, 1, 1]), atol=1e-4)
    assert_uniform(upper[:, 0, 1] / upper[:, 0, 0], -0.4, 0.4)
    assert_allclose(shift, shift.round(), atol=1e-3)
    assert set(shift.round().ravel()) == set(range(-3, 4))


def test_both_shears_form_one_matrix():
    forward, _ = transforms(SpatialAugmenter(shear_x_max=0.5, shear_y_max=0.3))
    assert_allclose(forward[:, [0, 1], [0, 1]], 1, atol=1e-4)
    assert_uniform(forward[:, 0, 1], -0.5, 0.5)
    assert_uniform(forward[:, 1, 0], -0.3, 0.3)


@pytest.mark.parametrize("sigma", [0.25, 1, 3])
def test_the_elastic_warp_is_as_large_and_as_smooth_as_the_peers(sigma):
    def measures(kind):
        moves = sources(kind(elastic_alpha=2, elastic_sigma=sigma), 100) - sources(kind(), 1)
        moves = moves[:, :, 2:-2, 2:-2]  # Further out, the border blends in.
        return abs(moves).max(), moves.std(), np.diff(moves, axis=2).std(), np.diff(moves, axis=3).std()

    ours = measures(SpatialAugmenter)
    assert ours[0] <= 2 + 1e-4
    assert ours[0] >= 2 - 1e-4 or sigma > 1  # A wide blur has its peak at an edge.
    assert_allclose(ours[1:], measures(peer.SpatialAugmenter)[1:], rtol=0.1)


def test_noise_is_gaussian_independent_and_clipped():
    blank = np.zeros((200, 31, 33))
    noise = SpatialAugmenter(noise_sigma=2, value_min=-np.inf, value_max=np.inf).apply_batch(blank) / 2
    assert_allclose([noise.mean(), noise.std(), (noise**4).mean() / 3], [0, 1, 1], atol=0.02)
    for axis, lag in itertools.product(range(3), range(1, 5)):
        assert abs((noise * np.roll(noise, lag, axis)).mean()) < 0.01
    clipped = SpatialAugmenter(noise_sigma=2, value_min=-0.5, value_max=3).apply_batch(blank)
    assert_array_equal(clipped, (2 * noise).clip(-0.5, 3))


def test_every_seed_and_place_has_a_stream_of_its_own():
    augmenter, images = SpatialAugmenter(**EVERYTHING), [pictures(9, 8)] * 3
    results = [augmenter.apply_batch(images, seed=seed) for seed in [0, 1, 2, 2**32, 2**63, 2**64 - 1]]
    assert len({image.tobytes() for batch in results for image in batch}) == 18
    assert_array_equal(augmenter.apply(images[0], seed=2**63), results[4][0])


def test_results_depend_on_neither_threads_nor_pieces(monkeypatch):
    def run(num_threads):
        images = pictures(300, 12, 17)
        images[::3] *= 1e-39  # Subnormal, which every thread must treat alike.
        zoomed = SpatialAugmenter(scale_max=2, num_threads=num_threads).apply_batch(images)
        augmented = SpatialAugmenter(**EVERYTHING, num_threads=num_threads).apply_batch(images, seed=5)
        rows = [SpatialEmbedder(9, m, num_threads=num_threads).embed_batch(images) for m in SpatialEmbedMode]
        return [result.tobytes() for result in [zoomed, augmented, *rows]]

    expected = run(1)
    grain = threads.set_grain(1)
    try:
        assert all(run(count) == expected for count in [0, 2, 3])
    finally:
        threads.set_grain(grain)
    monkeypatch.setattr(_arrays, "PIECE_VALUES", 1500)
    assert run(1) == expected


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(
    size=st.tuples(st.integers(1, 20), st.integers(1, 20)),
    limits=st.fixed_dictionaries(
        {"elastic_sigma": st.floats(0.25, 32), "shift_max": st.sampled_from([0, 3, 2**31 - 1])},
        optional={
            name: st.sampled_from([1e-300, 1e-38, 0.5, 3, 3e38])
            for name in ["rot_deg_max", "scale_min", "scale_max", "shear_x_max", "elastic_alpha"]
        },
    ),
)
def test_extreme_warps_only_blend_the_image_and_its_border(size, limits):
    result = SpatialAugmenter(**limits, border_value=1).apply_batch(pictures(3, *size))
    assert abs(result).max() <= 1 + 1e-6


def test_limits_mean_the_same_with_a_minus_sign_and_scales_in_either_order():
    limits, images = (
        {"rot_deg_max": 9, "shift_max": 2, "shear_x_max": 0.2, "shear_y_max": 0.1},
        pictures(4, 6, 6),
    )
    negated = SpatialAugmenter(**{name: -value for name, value in limits.items()})
    assert_array_equal(negated.apply_batch(images), SpatialAugmenter(**limits).apply_batch(images))
    assert_uniform(transforms(SpatialAugmenter(scale_min=1.5, scale_max=0.5))[0][:, 0, 0], 0.5, 1.5)


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        (SpatialEmbedder, {"dim": 0}),
        (SpatialEmbedder, {"dim": 31}),
        (SpatialEmbedder, {"mode": "stretch"}),
        (SpatialEmbedder, {"pad_value": np.nan}),
        (SpatialEmbedder, {"plane_side": -1}),
        (SpatialEmbedder, {"plane_side": 6, "dim": 5, "mode": "ResizeToFit"}),
        (SpatialEmbedder, {"plane_side": 5, "dim": 5, "mode": "DualPlaneResize"}),
        (SpatialEmbedder, {"num_threads": -1}),
        (SpatialAugmenter, {"rot_deg_max": np.inf}),
        (SpatialAugmenter, {"scale_min": -1}),
        (SpatialAugmenter, {"scale_min": 0, "scale_max": 0}),
        (SpatialAugmenter, {"shear_x_max": -1, "shear_y_max": 0.95}),
        (SpatialAugmenter, {"elastic_alpha": -1}),
        (SpatialAugmenter, {"elastic_sigma": 0, "elastic_alpha": 1}),
        (SpatialAugmenter, {"elastic_sigma": 33, "elastic_alpha": 1}),
        (SpatialAugmenter, {"noise_sigma": -1}),
        (SpatialAugmenter, {"value_min": 2}),
        (SpatialAugmenter, {"value_max": np.nan}),
        (SpatialAugmenter, {"border_value": 1e30}),
    ],
)
def test_a_bad_setting_is_named(kind, arguments):
    with pytest.raises(RuntimeError, match=next(iter(arguments))):
        kind(**arguments)


def test_an_image_that_does_not_fit_is_told_the_dim_it_needs():
    with pytest.raises(RuntimeError, match="use dim 10"):
        SpatialEmbedder(9).embed(pictures(28, 28))


@pytest.mark.parametrize(
    ("one", "many"),
    [
        (SpatialEmbedder(7, "DualPlaneResize").embed, SpatialEmbedder(7, "DualPlaneResize").embed_batch),
        (SpatialAugmenter(**EVERYTHING).apply, SpatialAugmenter(**EVERYTHING).apply_batch),
    ],
    ids=["embed", "augment"],
)
class TestInput:
    def test_any_array_gives_the_result_of_float32(self, one, many):
        clean = (pictures(3, 5, 6) > 0).astype(np.float32)
        forms = [clean.astype(dtype) for dtype in [bool, "u1", ">i4", "f2", ">f4", "f8"]]
        for form in [*forms, clean.tolist(), np.asfortranarray(clean), clean[::-1].copy()[::-1]]:
            assert_array_equal(many(form), many(clean), strict=True)
        assert_array_equal(many(clean[0]), one(clean[0])[np.newaxis], strict=True)
        assert many(clean[:0]).shape == (0, *one(clean[0]).shape)

    @pytest.mark.parametrize(
        ("value", "cause"),
        [(np.nan, "NaN.* row 2, position 3"), (-np.inf, "infinite"), (1e300, "beyond"), (-1e30, "limit")],
    )
    def test_a_bad_value_is_refused_with_its_image(self, one, many, value, cause, monkeypatch):
        monkeypatch.setattr(_arrays, "PIECE_VALUES", 100)
        images = np.zeros((9, 5, 6))
        images[7, 2, 3] = value
        with pytest.raises(ValueError, match=rf"images\[7\] has .*{cause}"):
            many(images)
        with pytest.raises(ValueError, match=f"image has .*{cause}"):
            one(images[7])

    def test_the_largest_values_do_not_overflow(self, one, many):
        assert np.isfinite(many(np.sign(pictures(3, 8, 8)) * 1e18)).all()

    def test_a_bad_shape_is_refused(self, one, many):
        for call, shape in [(one, (4,)), (one, (1, 4, 4)), (many, (1, 1, 4, 4)), (many, (2, 0, 4))]:
            with pytest.raises(ValueError, match=r"shape|height"):
                call(np.zeros(shape))
        with pytest.raises(ValueError, match="pixels"):
            one(np.broadcast_to(0, (2**16, 2**16)))

    def test_copies_and_reprs_give_the_same_result(self, one, many):
        original, image = one.__self__, pictures(5, 6)
        for twin in [pickle.loads(pickle.dumps(original)), copy.deepcopy(original), eval(repr(original))]:
            assert_array_equal(getattr(twin, one.__name__)(image), one(image))


def test_a_large_batch_is_never_converted_whole():
    images = np.broadcast_to(np.uint8(1), (4000, 64, 64))
    tracemalloc.start()
    try:
        SpatialEmbedder(4, "ResizeToFit").embed_batch(images)
        assert tracemalloc.get_traced_memory()[1] < images.size
    finally:
        tracemalloc.stop()
