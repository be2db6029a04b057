import contextlib
import gzip
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import hadamard
from scipy.optimize import linprog

from hcnn.datasets import load_idx, make_boolean_functions, make_reservoir_series

CODES = {"u1": 0x08, "i1": 0x09, "i2": 0x0B, "i4": 0x0C, "f4": 0x0D, "f8": 0x0E}
SAMPLE = np.arange(-30, 30, dtype="i2").reshape(3, 4, 5)
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)


def header(code, *shape):
    return struct.pack(f">2xBB{len(shape)}I", code, len(shape), *shape)


def encode(array):
    big_endian = array.astype(array.dtype.newbyteorder(">"))
    return header(CODES[array.dtype.str[1:]], *array.shape) + big_endian.tobytes()


def zipped(content):
    return gzip.compress(content, compresslevel=1, mtime=0)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    """Loads bytes as a file, and checks that it takes little memory and that an error names the file."""
    path = tmp_path_factory.mktemp("idx") / "digits"

    def load(content):
        path.write_bytes(content)
        tracemalloc.start()
        try:
            return load_idx(path)
        except ValueError as error:
            if str(path) not in str(error):
                pytest.fail(f"the error does not name the file: {error}")
            raise
        finally:
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            assert peak < 4e6

    return load


@pytest.mark.parametrize("pack", [bytes, zipped])
class TestIdx:
    @pytest.mark.parametrize("dtype", CODES)
    @pytest.mark.parametrize("shape", [(7,), (0, 3), (2, 3, 4), (300, 301)])
    def test_every_dtype_loads_in_native_order(self, load, pack, dtype, shape):
        array = np.random.default_rng(0).integers(-128, 128, shape).astype(dtype)
        loaded = load(pack(encode(array)))
        assert_array_equal(loaded, array, strict=True)
        assert loaded.flags.writeable

    @pytest.mark.parametrize(
        ("content", "cause"),
        [
            (b"", "empty"),
            (b"\x89PNG\r\n\x1a\n", "not an IDX file"),
            (header(0x0A, 1) + b"x", "not an IDX file"),
            (header(8, 3, 4)[:-1], "inside its header"),
            (encode(SAMPLE)[:-1], "120 bytes, but it holds only 119"),
            (encode(SAMPLE) + b"\0", "holds more"),
            (header(8, 2**32 - 1, 2**32 - 1, 2**32 - 1), "only 0"),
            (header(8, 0, 2**32 - 1, 2**32 - 1, 2**32 - 1), "cannot read"),
            (header(8, *[1] * 200) + b"x", "dimension"),
        ],
        ids=range(9),
    )
    def test_a_bad_file_is_explained(self, load, pack, content, cause):
        with pytest.raises(ValueError, match=cause):
            load(pack(content))

    def test_every_truncation_is_refused(self, load, pack):
        content = pack(encode(SAMPLE))
        for length in range(len(content)):
            with pytest.raises(ValueError, match="cannot read"):
                load(content[:length])


@pytest.mark.parametrize("claimed", [10, 2**25 + 1, 2**32 - 1])
def test_a_gzip_bomb_costs_no_memory(load, claimed):
    with pytest.raises(ValueError, match="but it holds"):
        load(zipped(header(8, claimed)) + zipped(bytes(2**20)) * 32)


@st.composite
def damaged(draw, content):
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, 16) | st.integers(0, len(content)))
        patch = draw(st.binary(max_size=4))
        content = content[:start] + patch + content[start + draw(st.just(len(patch)) | st.integers(0, 4)) :]
    return content


@seeded
@given(content=damaged(zipped(encode(SAMPLE))))
def test_damaged_gzip_gives_an_error_or_the_right_data(load, content):
    with contextlib.suppress(ValueError):
        assert_array_equal(load(content), SAMPLE, strict=True)


@seeded
@given(content=damaged(encode(SAMPLE)), pack=st.sampled_from([bytes, zipped]))
def test_damaged_idx_gives_an_error_or_exactly_what_it_holds(load, content, pack):
    with contextlib.suppress(ValueError):
        assert encode(load(pack(content))) == content


def test_the_reservoir_has_the_recipes_shapes_and_targets():
    x_train, y_train, x_test, y_test = arrays = make_reservoir_series()
    assert [array.shape for array in arrays] == [(4096, 1024), (4096, 1), (1024, 1024), (1024, 1)]
    assert {array.dtype.name for array in arrays} == {"float32"}
    sine = np.sin(0.1 * np.arange(201, 5321))
    assert_allclose(np.vstack([y_train, y_test])[:, 0], sine - sine[:4096].mean(), atol=1e-6)
    readout = np.linalg.lstsq(x_train[:, :50].astype(float), y_train, rcond=None)[0]
    assert_allclose(x_test[:, :50] @ readout, y_test, atol=1e-3)


def test_reservoir_units_follow_their_equation():
    rng = np.random.default_rng(3)
    a, w, b = rng.uniform(0.05, 0.45, 8), rng.uniform(-1, 1, 8), rng.uniform(-0.5, 0.5, 8)
    states = [0]
    for t in range(35):
        states.append((1 - a) * states[-1] + a * np.tanh(w * np.sin(0.1 * t) + b))
    x_train, _, x_test, _ = make_reservoir_series(20, 10, units=8, warmup=5, seed=3)
    assert_allclose(np.vstack([x_train, x_test]), states[6:], atol=1e-6)


@pytest.mark.parametrize(("count", "dim"), [(1, 6), (3000, 5), (5003, 6), (100, 10), (5, 16)])
def test_tables_are_distinct_balanced_and_in_equal_shares(count, dim):
    x, y = make_boolean_functions(count, dim)
    assert (x.shape, x.dtype, y.shape, y.dtype) == ((count, 2**dim), np.float32, (count,), np.int64)
    assert (abs(x) == 1).all()
    assert len({table.tobytes() for table in x}) == count
    assert abs(x.mean(axis=1)).max() <= 0.25
    assert np.ptp(np.bincount(y, minlength=5)) <= 1


def test_the_seed_fixes_the_tables_and_they_are_shuffled():
    x, y = make_boolean_functions(200, seed=2**64 - 1)
    assert_array_equal(x, make_boolean_functions(200, target="influence", seed=2**64 - 1)[0])
    assert not np.array_equal(x, make_boolean_functions(200, seed=2**32 - 1)[0])
    assert set(y[:40]) == set(range(5))


def test_each_family_has_its_defining_property():
    walsh, vertices = hadamard(64), np.arange(64)
    degrees = np.array([vertex.bit_count() for vertex in range(64)])

    def is_threshold(table, degree):
        margins = table[:, np.newaxis] * walsh[:, degrees <= degree]
        return linprog(np.zeros(margins.shape[1]), -margins, -np.ones(64), bounds=(None, None)).success

    def slopes(table):
        return [(table - table[vertices ^ (1 << k)])[vertices >> k & 1 == 1] for k in range(6)]

    properties = [
        lambda table: is_threshold(table, 1),
        lambda table: all(slope.min() >= 0 or slope.max() <= 0 for slope in slopes(table)),
        lambda table: sum(slope.any() for slope in slopes(table)) <= 4,
        lambda table: is_threshold(table, 2),
    ]
    x, y = make_boolean_functions(100)
    for family, holds in enumerate(properties):
        assert all(map(holds, x[y == family]))
        assert not any(map(holds, x[y == 4]))
    assert 0.1 < (x[y == 1][:, 0] > 0).mean() < 0.9  # Without translation, vertex 0 is always false.


def test_total_influence_is_the_mean_degree_of_the_spectrum():
    x, y = make_boolean_functions(100, target="influence")
    assert (y.shape, y.dtype) == ((100, 1), np.float32)
    assert_allclose(y[:, 0], (x @ hadamard(64) / 64) ** 2 @ [vertex.bit_count() for vertex in range(64)])


def test_a_family_that_runs_out_is_an_error():
    with pytest.raises(ValueError, match=r"distinct linear threshold functions.*larger dim"):
        make_boolean_functions(10**9, 5)


@pytest.mark.parametrize(
    ("make", "name", "value"),
    [
        (make_boolean_functions, "n_samples", 0),
        (make_boolean_functions, "dim", 4),
        (make_boolean_functions, "dim", 17),
        (make_boolean_functions, "target", "degree"),
        (make_boolean_functions, "seed", -1),
        (make_reservoir_series, "n_train", 0),
        (make_reservoir_series, "units", 2.5),
        (make_reservoir_series, "warmup", -1),
    ],
)
def test_a_bad_setting_is_named(make, name, value):
    with pytest.raises(ValueError, match=name):
        make(**{name: value})
