import itertools
import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nets import assert_close, conv, dropout, make_data, make_net, pool
from numpy.testing import assert_array_equal

from hcnn.cube import permute_axes, random_symmetry, translate, walsh_hadamard

seeds = st.integers(0, 2**32 - 1)


def walsh_matrix(n):
    return np.array([[(-1) ** (s & v).bit_count() for s in range(n)] for v in range(n)])


@st.composite
def symmetries(draw, smallest_dim=0):
    dim = draw(st.integers(smallest_dim, 8))
    return dim, draw(st.integers(0, 2**dim - 1)), draw(st.permutations(range(dim)))


@pytest.mark.parametrize("shape", [(1,), (2,), (3, 8), (2, 3, 64), (256,), (0, 16)])
@pytest.mark.parametrize(
    ("given_type", "result_type"),
    [("?", "i8"), ("i1", "i8"), ("u8", "i8"), ("f2", "f4"), (">f4", "f4"), ("f4", "f4"), (">f8", "f8")],
)
def test_the_transform_follows_its_definition(shape, given_type, result_type):
    x = np.random.default_rng(0).integers(100, size=shape).astype(given_type)
    out = walsh_hadamard(x)
    assert (out.dtype, out.shape) == (result_type, shape)
    assert_array_equal(out, x.astype(np.int64) @ walsh_matrix(shape[-1]))


@pytest.mark.parametrize("dim", [5, 11, 17])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-14)])
def test_the_transform_is_its_own_inverse(isa, dim, dtype, tolerance):
    x = np.random.default_rng(0).standard_normal((2, 1 << dim), dtype)
    assert_close(walsh_hadamard(walsh_hadamard(x)) / 2**dim, x, tolerance)


def test_wide_types_keep_their_range_and_precision():
    assert walsh_hadamard([2**61, 1]).tolist() == [2**61 + 1, 2**61 - 1]
    assert walsh_hadamard([1e300, 1e300]).tolist() == [2e300, 0]


@pytest.mark.parametrize("dtype", ["i8", "f4", "f8"])
def test_any_layout_is_read_and_left_alone(dtype):
    whole = np.arange(128, dtype=dtype).reshape(8, 16)
    for x in whole, whole.T, whole[::-1, ::2]:
        assert_array_equal(walsh_hadamard(x), x @ walsh_matrix(x.shape[1]))
    assert_array_equal(whole.ravel(), np.arange(128))


@given(symmetries())
def test_the_symmetries_follow_their_definitions(symmetry):
    dim, mask, order = symmetry
    vertices = np.arange(1 << dim)
    assert_array_equal(translate(vertices, mask), vertices ^ mask)
    transposed = vertices.reshape((2,) * dim, order="F").transpose(order)
    assert_array_equal(permute_axes(vertices, order), transposed.ravel(order="F"))


@given(symmetries(), seeds)
def test_the_spectrum_follows_the_symmetries(symmetry, seed):
    dim, mask, order = symmetry
    x = np.random.default_rng(seed).integers(-9, 10, (2, 1 << dim))
    signs = [(-1) ** (s & mask).bit_count() for s in range(1 << dim)]
    assert_array_equal(walsh_hadamard(translate(x, mask)), walsh_hadamard(x) * signs)
    assert_array_equal(walsh_hadamard(permute_axes(x, order)), permute_axes(walsh_hadamard(x), order))


@st.composite
def bodies(draw, isotropic):
    """Any layers but pools."""
    convs = st.builds(
        lambda c_out, activation, norm, tied: conv(c_out, activation, isotropic=tied, **norm),
        st.sampled_from([3, 8, 17]),
        st.sampled_from(["none", "relu", "leaky_relu", "tanh", "tanh_pade"]),
        st.sampled_from([{}, {"bn": True}, {"norm": "instance"}]),
        isotropic,
    )
    return [draw(convs), *draw(st.lists(convs | st.just(dropout(0.5)), max_size=2))]


def change(layers, readout, dim, seed, move):
    """How far `move` shifts the outputs, as a share of the largest."""
    net = make_net(layers, seed, dim=dim, input_channels=2, readout=readout)
    x = make_data(net, 4, seed)[0].reshape(4, 2, -1)
    outputs = net.predict(x)
    return np.abs(net.predict(move(x)) - outputs).max() / np.abs(outputs).max()


@given(bodies(isotropic=st.booleans()), symmetries(smallest_dim=3), seeds)
def test_the_mean_readout_ignores_translation(layers, symmetry, seed):
    dim, mask, _ = symmetry
    assert change(layers, "mean", dim, seed, lambda x: translate(x, mask)) < 1e-5


@given(bodies(isotropic=st.just(True)), symmetries(smallest_dim=3), seeds)
def test_isotropic_convs_also_ignore_the_order_of_the_axes(layers, symmetry, seed):
    dim, mask, order = symmetry
    assert change(layers, "mean", dim, seed, lambda x: permute_axes(translate(x, mask), order)) < 1e-5


@settings(max_examples=40)
@given(symmetries(smallest_dim=3), seeds)
def test_other_networks_lack_the_invariances(symmetry, seed):
    dim, mask, order = symmetry
    full, isotropic = [conv(8), conv(8)], [conv(8, isotropic=True)] * 2
    if mask:
        assert change(isotropic, "flatten", dim, seed, lambda x: translate(x, mask)) > 1e-2
    if order != sorted(order):
        assert change(isotropic, "flatten", dim, seed, lambda x: permute_axes(x, order)) > 1e-2
        assert change(full, "mean", dim, seed, lambda x: permute_axes(x, order)) > 1e-4


def test_a_conv_after_a_pool_keeps_translation_but_not_the_order_of_the_axes():
    layers = [conv(8, isotropic=True), pool(), conv(8, isotropic=True)]
    for mask in range(32):
        assert change(layers, "mean", 5, 0, lambda x, mask=mask: translate(x, mask)) < 1e-5
    assert change(layers, "mean", 5, 0, lambda x: permute_axes(x, [4, 1, 2, 3, 0])) > 1e-3


@pytest.mark.parametrize(("translating", "permuting"), list(itertools.product([True, False], repeat=2)))
def test_random_symmetries_are_uniform_over_the_group(translating, permuting):
    vertices = np.arange(8)
    group = {
        tuple(translate(permute_axes(vertices, order), mask))
        for mask in range(8 if translating else 1)
        for order in (itertools.permutations(range(3)) if permuting else [range(3)])
    }
    transform = random_symmetry(3, translate=translating, permute=permuting)
    counts = Counter(
        map(tuple, transform(np.tile(vertices, (400 * len(group), 1)), np.random.default_rng(0)))
    )
    assert set(counts) == group
    assert all(320 < count < 480 for count in counts.values())


@pytest.mark.parametrize("shape", [(6, 3, 16), (6, 48), (0, 48)])
def test_the_channels_of_a_row_move_together(shape):
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    moved = random_symmetry(4)(np.asfortranarray(x), np.random.default_rng(0))
    assert (moved.shape, moved.dtype) == (shape, np.float32)
    assert_array_equal(moved // 16, x // 16)
    sources = moved.reshape(-1, 3, 16) % 16
    assert (sources == sources[:, :1]).all()
    assert len(np.unique(sources[:, 0], axis=0)) == len(x)


def test_a_random_symmetry_pickles_under_its_public_name():
    transform = random_symmetry(5, permute=False)
    assert pickle.loads(pickle.dumps(transform)) == transform
    assert b"_RandomSymmetry" not in pickle.dumps(transform)


@pytest.mark.parametrize(("readout", "same"), [("mean", True), ("flatten", False)])
def test_in_fit_only_an_invariant_network_is_unaffected(readout, same):
    def losses(transform):
        net = make_net([conv(4, "tanh", isotropic=True)], input_channels=2, readout=readout)
        return net.fit(*make_data(net, 40), epochs=3, transform=transform)["loss"]

    assert np.allclose(losses(random_symmetry(5)), losses(None), rtol=1e-5) == same


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: walsh_hadamard(np.ones(6)), r"last axis of x.*\(6,\)"),
        (lambda: walsh_hadamard([]), "last axis of x"),
        (lambda: walsh_hadamard(1.0), "last axis of x"),
        (lambda: walsh_hadamard([1j, 0]), "real numbers"),
        (lambda: walsh_hadamard([[1e300, 0], [1, np.nan]]), "NaN.*row 1, position 1"),
        (lambda: walsh_hadamard(np.float32([1, np.inf])), "infinite.*position 1"),
        (lambda: walsh_hadamard(np.float32([3e38, 3e38])), "overflows float32"),
        (lambda: walsh_hadamard([1e308, 1e308]), "overflows float64"),
        (lambda: walsh_hadamard([2**62, 2**62]), "overflow int64"),
        (lambda: walsh_hadamard([-(2**63), 1]), "overflow int64"),
        (lambda: translate(np.ones(8), 8), "mask must be from 0 to 7"),
        (lambda: translate(np.ones(8), 1.0), "mask must be an integer"),
        (lambda: permute_axes(np.ones(8), [0, 1]), "each of the 3 axes"),
        (lambda: permute_axes(np.ones(8), [0, 1, 1]), "each of the 3 axes"),
        (lambda: random_symmetry(0), "dim"),
        (lambda: random_symmetry(3, permute="no"), "permute"),
        (lambda: random_symmetry(3)(np.ones((2, 7)), np.random.default_rng(0)), "rows must have shape"),
        (lambda: random_symmetry(3)(np.ones((2, 8, 2)), np.random.default_rng(0)), "rows must have shape"),
        (lambda: random_symmetry(3)(np.ones((2, 8)), 0), "rng"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
