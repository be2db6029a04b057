"""A damaged or foreign file gives the right data or an error that names it, in little memory."""

import hashlib
import io
import json
import pickle
import re
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from limits import peak_below
from nets import conv, dropout, make_data, make_net, pool

from hcnn import HCNN, TrainParams, _machine

JSON_VALUES = st.recursive(
    st.sampled_from(
        [None, True, -1, 0, 1, 2, 24, 30, 2**31 - 1, 2**64, 10**400, 5.9, np.nan, "", "tanh", "pool"]
    ),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["kind", "x"]), inner),
    max_leaves=3,
)


class Saved:
    """One trained network in each format. `bare` is its model as the peer writes it, without a trailer."""

    def __init__(self, folder):
        self.folder, self.net = folder, make_net([conv(2, bn=True), pool()], dim=3, num_outputs=2)
        self.net.set_train_defaults(TrainParams(class_weights=[1, 2]))
        self.net.fit(*make_data(self.net, 4), epochs=2, keep_best="loss", checkpoint=folder / "net.npz")
        self.net.save(folder / "net")
        self.files = {file.name: file.read_bytes() for file in folder.iterdir()}
        self.members = dict(np.load(io.BytesIO(self.files["net.npz"])))
        self.bare = self.files["net.hcnw"][: 44 + 4 * self.net.weight_count]

    def load(self, name, content, bare=False):
        """Loads with one file replaced, and returns the network or the error's message."""
        for file, data in {**self.files, **({"net.hcnw": self.bare} if bare else {}), name: content}.items():
            if (self.folder / file).read_bytes() != data:
                (self.folder / file).write_bytes(data)
        with peak_below(2e6):
            try:
                return (HCNN.load_checkpoint if name == "net.npz" else HCNN.load)(self.folder / name)
            except ValueError as error:
                message = str(error)
        assert str(self.folder / name) in message
        return message

    def load_arch(self, arch, bare):
        return self.load("net.arch.json", json.dumps(arch).encode(), bare)

    def assert_right(self, loaded):
        assert loaded.export_arch() == self.net.export_arch()
        assert loaded.get_weights().tobytes() == self.net.get_weights().tobytes()

    def with_trailer(self, keys, version=1):
        body = self.bare + b"HCNT" + struct.pack("<I", version) + json.dumps(keys).encode()
        return body + hashlib.sha256(body).digest()

    def checkpoint(self, **changes):
        if isinstance(changes.get("description"), dict):
            changes["description"] = np.frombuffer(json.dumps(changes["description"]).encode(), np.uint8)
        np.savez(content := io.BytesIO(), **{**self.members, **changes})
        return content.getvalue()

    def description(self):
        return json.loads(self.members["description"].tobytes())


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return Saved(tmp_path_factory.mktemp("saved"))


@st.composite
def damaged(draw, content):
    for _ in range(draw(st.integers(1, 3))):
        start, patch = draw(st.integers(0, len(content))), draw(st.binary(max_size=4))
        content = content[:start] + patch + content[start + draw(st.just(len(patch)) | st.integers(0, 99)) :]
    return content


@st.composite
def edited(draw, value):
    """JSON with one value, at any depth, replaced or removed."""
    if not isinstance(value, dict | list) or not value or draw(st.integers(0, 9)) == 9:
        return draw(JSON_VALUES)
    value = value.copy()
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    if draw(st.integers(0, 9)) == 9:
        del value[key]
    else:
        value[key] = draw(edited(value[key]))
    return value


def test_a_flipped_bit_in_any_byte_of_a_model_is_caught(saved):
    content = saved.files["net.hcnw"]
    assert len(content) > 500
    for index in range(len(content)):
        flipped = content[:index] + bytes([content[index] ^ 1 << index % 8]) + content[index + 1 :]
        message = saved.load("net.hcnw", flipped)
        assert isinstance(message, str)
        assert "damaged" in message or index < 8


def test_a_model_cut_anywhere_but_at_the_end_of_its_blob_is_refused(saved):
    content = saved.files["net.hcnw"]
    cuts = [
        *range(50),
        *range(len(saved.bare) - 5, len(saved.bare) + 45),
        *range(len(content) - 35, len(content)),
    ]
    assert [n for n in cuts if not isinstance(saved.load("net.hcnw", content[:n]), str)] == [len(saved.bare)]


@pytest.mark.parametrize("name", ["net.hcnw", "net.arch.json", "net.npz"])
@given(data=st.data())
@settings(max_examples=200)
def test_damaged_bytes_give_an_error_or_the_right_model(saved, name, data):
    result = saved.load(name, data.draw(damaged(saved.files[name])))
    if not isinstance(result, str):
        expected = saved.load(name, saved.files[name])
        assert result.__getstate__()["arrays"] == expected.__getstate__()["arrays"]
        assert result.export_arch() == expected.export_arch()


@given(data=st.data())
def test_a_damaged_header_without_a_trailer_is_refused(saved, data):
    content = data.draw(damaged(saved.bare[:44])) + saved.bare[44:]
    assert isinstance(saved.load("net.hcnw", content), str) == (content != saved.bare)


@pytest.mark.parametrize("where", ["sidecar", "trailer", "checkpoint"])
@given(data=st.data())
@settings(max_examples=150)
def test_edited_json_gives_an_error_or_the_stored_weights(saved, where, data):
    description = saved.description()
    if where == "sidecar":
        result = saved.load_arch(data.draw(edited(description["model"]["arch"])), bare=True)
    elif where == "trailer":
        result = saved.load("net.hcnw", saved.with_trailer(data.draw(edited(description["model"]))))
    else:
        text = json.dumps(data.draw(edited(description))).encode()
        result = saved.load("net.npz", saved.checkpoint(description=np.frombuffer(text, np.uint8)))
    if not isinstance(result, str):
        name = "net.npz" if where == "checkpoint" else "net.hcnw"
        assert result.get_weights().tobytes() == saved.load(name, saved.files[name]).get_weights().tobytes()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("bare", [False, True])
def test_a_sidecar_saved_by_an_editor_loads(saved, encoding, bare):
    text = saved.files["net.arch.json"].decode().replace("\n", "\r\n")
    saved.assert_right(saved.load("net.arch.json", text.encode(encoding), bare))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"activation"', '"activaton"', "unknown key 'activaton'"),
        ('"task"', '"tsak"', "unknown key 'tsak'"),
        ('"relu"', '"rleu"', "activation .* not 'rleu'"),
        ('"dim": 3', '"dim": 5.9', "dim .* not 5.9"),
        ('"dim": 3', '"dim": 3, "dim": 4', "'dim' appears twice"),
        ('"dim": 3', '"dim": 24', "another model|dim 3, but .* has 24"),
        ('"c_out": 2', '"c_out": 2000000000', "another model|weight_count"),
        ('"use_bn": true', '"use_bn": "false"', "use_bn .* not 'false'"),
        ('"version": 1', '"version": 3', "version 3.* upgrade hcnn"),
        ('"version": 1', '"version": 1, "readout": "mean"', "keys of version 2"),
        ('"dim": 3', '"dim": ' + "[" * 10**5, "not valid JSON"),
        ('"dim": 3', '"dim": 3' + " " * (8 << 20), "longer than 8 MiB"),
    ],
    ids=range(12),
)
@pytest.mark.parametrize("bare", [False, True])
def test_a_bad_sidecar_is_explained(saved, old, new, cause, bare):
    message = saved.load(
        "net.arch.json", saved.files["net.arch.json"].replace(old.encode(), new.encode()), bare
    )
    assert re.search(cause, message)
    assert ("remove the sidecar" in message) != bare


def test_another_model_of_the_same_size_is_caught(saved):
    other = make_net([conv(2, "leaky_relu", bn=True), pool("avg")], dim=3, num_outputs=2)
    assert other.weight_count == saved.net.weight_count
    assert "describes another model" in saved.load_arch(other.export_arch(), bare=False)
    before = pickle.dumps(other)
    with pytest.raises(ValueError, match=r"net\.hcnw: its layers differ"):
        other.load_weights(saved.folder / "net.hcnw")
    assert pickle.dumps(other) == before


def test_weights_that_are_not_finite_are_refused(saved):
    assert "NaN" in saved.load("net.hcnw", saved.bare[:-4] + struct.pack("<f", np.nan))
    bad = np.full(saved.net.weight_count, np.inf, "<f4")
    for name in "weights", "first_moments", "second_moments", "best_weights":
        assert f"{name} has an infinite value" in saved.load("net.npz", saved.checkpoint(**{name: bad}))


def test_a_later_version_asks_for_an_upgrade(saved):
    description = saved.description()
    assert "upgrade" in saved.load("net.hcnw", b"HCNW\2" + saved.bare[5:])
    assert "upgrade" in saved.load("net.hcnw", saved.with_trailer({"new": 1}, version=2))
    assert "upgrade" in saved.load(
        "net.npz", saved.checkpoint(description={**description, "version": 2, "x": 1})
    )
    with pytest.raises(ValueError, match="upgrade"):
        HCNN.__new__(HCNN).__setstate__({"format": "hcnn_pickle", "version": 3})


def test_a_checkpoint_with_a_very_long_history_loads(saved, tmp_path):
    description = saved.description()
    description["fit"]["history"] = {name: [1 / 3] * 110_000 for name in description["fit"]["history"]}
    (tmp_path / "long.npz").write_bytes(saved.checkpoint(description=description))
    assert (tmp_path / "long.npz").stat().st_size > 8 << 20
    assert HCNN.load_checkpoint(tmp_path / "long.npz").layers == saved.net.layers


def test_one_format_is_not_taken_for_another(saved):
    assert "not a .hcnw file" in saved.load("net.hcnw", saved.files["net.npz"])
    assert "not a checkpoint" in saved.load("net.npz", saved.files["net.hcnw"])


class Tripwire:
    def __reduce__(self):
        return pytest.fail, ("a reader unpickled",)


def test_no_reader_unpickles(saved):
    for name in saved.files:
        assert isinstance(saved.load(name, pickle.dumps(Tripwire())), str)
    for member in "description", "weights":
        assert "flat array" in saved.load("net.npz", saved.checkpoint(**{member: np.array([Tripwire()])}))


def test_a_compressed_checkpoint_is_never_inflated(saved):
    np.savez_compressed(saved.folder / "bomb.npz", description=np.zeros(20 << 20, np.uint8))
    assert "compressed" in saved.load("net.npz", (saved.folder / "bomb.npz").read_bytes())


def test_a_small_file_with_a_huge_cube_is_refused_before_allocating(tmp_path, monkeypatch):
    monkeypatch.setattr(_machine, "available_memory", lambda: 2**30)
    net = make_net([conv(64, isotropic=True), dropout(0.5)], readout="mean")
    net.save(tmp_path / "net")
    header = b"HCNW" + struct.pack("<I7iQ", 1, 30, 30, 3, 1, 0, 1, 0, net.weight_count)
    (tmp_path / "net.hcnw").write_bytes(header + net.get_weights().astype("<f4").tobytes())
    (tmp_path / "net.arch.json").write_text(json.dumps({**net.export_arch(), "dim": 30}))
    with peak_below(2e6), pytest.raises(MemoryError, match=r"needs 256\.00 GiB"):
        HCNN.load(tmp_path / "net")
