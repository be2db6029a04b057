"""Models, checkpoints and pickles come back whole, and a save that fails costs nothing."""

import copy
import errno
import json
import os
import pickle
import pickletools

import numpy as np
import pytest
from nets import conv, dropout, every_layer, every_readout, make_data, make_net, net_around, run_python
from numpy.testing import assert_array_equal

from hcnn import HCNN, LayerSpec, TrainParams

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")
SAVES = {
    "model": (HCNN.save, HCNN.load),
    "weights": (HCNN.save_weights, HCNN.load),
    "checkpoint": (HCNN.save_checkpoint, HCNN.load_checkpoint),
}
every_save = pytest.mark.parametrize(("save", "load"), SAVES.values(), ids=SAVES)


class Tagged(HCNN):
    pass


@pytest.fixture
def path(tmp_path):
    return tmp_path / "net.hcnw"


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@every_layer
@every_readout
def test_a_model_comes_back_whole(spec, readout, path):
    net = net_around(spec, readout=readout, seed=2**63 + 5)
    x, y = make_data(net, 6)
    net.train_batch(x, y)
    net.save(path)
    other = net_around(spec, readout=readout, seed=1)
    other.load_weights(path)
    paired = HCNN.load(path)
    path.with_suffix(".arch.json").unlink()
    for loaded in paired, HCNN.load(path), other:
        assert (loaded.layers, loaded.readout) == (net.layers, readout)
        assert_array_equal(loaded.get_weights(), net.get_weights(), strict=True)
        assert_array_equal(loaded.predict(x), net.predict(x))


@every_layer
@every_readout
@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_a_checkpoint_a_pickle_and_a_copy_train_on_bit_for_bit(spec, readout, optimizer, path):
    net = net_around(spec, readout=readout, seed=2**63 + 5)
    net.set_optimizer(optimizer, 0.8, 0.95, 1e-6)
    net.set_train_defaults(TrainParams(0.01, 0.6, 0.02, 2**64 - 1, [1, 2, 0.5]))
    x, y = make_data(net, 7)
    for _ in "before the first step", "after some":
        net.save_checkpoint(path)
        twins = [
            HCNN.load_checkpoint(path),
            pickle.loads(pickle.dumps(net)),
            copy.deepcopy(net),
            copy.copy(net),
        ]
        loss = net.train_epoch(x, y, 3)
        for twin in twins:
            assert twin.train_epoch(x, y, 3) == loss
            assert twin.__getstate__() == net.__getstate__()


def test_a_pickle_keeps_a_subclass_its_attributes_and_an_unfinished_network():
    net = Tagged(4, task="regression", num_threads=3)
    net.add_pool()
    net.notes = {"owner": net}
    twin = pickle.loads(pickle.dumps(net))
    assert type(twin) is Tagged
    assert twin.notes["owner"] is twin
    assert (repr(twin), twin.layers, twin._threads) == (repr(net), net.layers, 3)


def test_a_pickle_names_no_class_but_the_public_one():
    net = make_net([conv(2), dropout(0.5)])
    net.set_train_defaults(TrainParams(np.float32(0.1), class_weights=np.ones(3)))
    net.train_batch(*make_data(net, 2))
    operations = pickletools.genops(pickle.dumps(net, 3))
    assert [name for operation, name, _ in operations if operation.name == "GLOBAL"] == ["hcnn HCNN"]


def test_a_spec_from_before_a_field_was_added_still_works():
    spec = LayerSpec.conv(3)
    del vars(spec)["isotropic"]
    assert make_net([spec]).layers == [conv(3)]


@pytest.mark.parametrize(
    ("given", "stem"),
    [("a", "a"), ("a.v1", "a.v1"), ("a.hcnw", "a"), ("a.arch.json", "a"), ("b/ü c", "b/ü c")],
)
def test_any_name_of_the_pair_finds_both(given, stem, tmp_path):
    net = make_net([conv(2)])
    net.save(str(tmp_path / given))
    names = [f"{stem}.arch.json", f"{stem}.hcnw"]
    assert sorted(file for file in tmp_path.rglob("*") if file.is_file()) == [tmp_path / n for n in names]
    for name in given, stem, *names:
        assert_array_equal(HCNN.load(tmp_path / name).get_weights(), net.get_weights())


@posix
@every_save
def test_a_full_disk_leaves_the_old_files(save, load, path):
    import resource

    old, new = make_net([conv(2)]), make_net([conv(9)], dim=8)
    save(new, path)
    size = path.stat().st_size
    save(old, path)
    before, limits = contents(path.parent), resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in 0, 20, size // 2, size - 1:
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(OSError, match=path.name) as caught:
                save(new, path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert caught.value.errno == errno.EFBIG
        assert contents(path.parent) == before
    assert_array_equal(load(path).get_weights(), old.get_weights())


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize("good_syncs", [0, 1])
def test_neither_file_is_replaced_until_both_are_synced(error, good_syncs, path, monkeypatch):
    make_net([conv(2)]).save(path)
    before, synced = contents(path.parent), []

    def fsync(descriptor):
        if len(synced) == good_syncs:
            raise error
        synced.append(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(type(error)):
        make_net([conv(3)]).save(path)
    assert contents(path.parent) == before


KILLER = """
    import itertools, os, random, signal, sys, time
    from pathlib import Path
    from test_files import HCNN, SAVES, conv, make_net

    path, (save, load) = Path(sys.argv[1]), SAVES[sys.argv[2]]
    nets = [make_net([conv(channels)], dim=8, num_threads=1) for channels in (4, 5)]
    random.seed(0)
    start = time.perf_counter()
    save(nets[0], path)
    seconds = time.perf_counter() - start
    for _ in range(200):
        started, starting = os.pipe()
        if (child := os.fork()) == 0:
            os.write(starting, b".")
            signal.alarm(60)
            for net in itertools.cycle(random.sample(nets, 2)):
                save(net, path)
        os.read(started, 1)
        time.sleep(random.uniform(0, 4 * min(seconds, 0.005)))
        os.kill(child, signal.SIGKILL)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
        os.close(started), os.close(starting)
        try:
            loaded = load(path)
        except ValueError as error:
            assert "remove the sidecar" in str(error), error
            path.with_suffix(".arch.json").unlink()
            loaded = load(path)
        print([net.get_weights().tobytes() for net in nets].index(loaded.get_weights().tobytes()), flush=True)
"""


@posix
@pytest.mark.parametrize("kind", ["model", "checkpoint"])
def test_200_kills_during_saves_never_lose_both_models(kind, path):
    survivors = run_python(KILLER, path, kind).stdout.split()
    assert len(survivors) == 200
    assert set(survivors) == {"0", "1"}
    assert list(path.parent.glob(".*.tmp")), "no kill came in the middle of a save"


@posix
@every_save
def test_system_errors_keep_their_usual_type(save, load, path, monkeypatch):
    net = make_net([conv(2)])

    def assert_raises(kind, call, *arguments):
        with pytest.raises(kind) as caught:
            call(*arguments)
        error = pickle.loads(pickle.dumps(caught.value))
        assert isinstance(error, kind)
        assert error.filename == str(arguments[-1])

    assert_raises(FileNotFoundError, load, path)
    path.mkdir()
    assert_raises(IsADirectoryError, load, path)
    assert_raises(IsADirectoryError, save, net, path)
    path.rmdir()
    path.write_text("keep")
    assert_raises(NotADirectoryError, load, path / "net.hcnw")
    assert_raises(NotADirectoryError, save, net, path / "net.hcnw")
    path.chmod(0o444)
    if os.geteuid() == 0:  # Root may write to anything.
        monkeypatch.setattr(os, "access", lambda *_: False)
    assert_raises(PermissionError, save, net, path)
    assert contents(path.parent) == {path.name: b"keep"}


@posix
@every_save
def test_a_save_keeps_links_and_permissions(save, load, path):
    net, target = make_net([conv(2)]), path.with_name("target.hcnw")
    target.touch(0o600)
    path.symlink_to(target)
    save(net, path)
    assert path.is_symlink()
    assert target.stat().st_mode & 0o777 == 0o600
    assert_array_equal(load(target).get_weights(), net.get_weights())


def test_a_checkpoint_opens_in_numpy_alone(path):
    net = make_net([conv(2)])
    net.save_checkpoint(path)
    with np.load(path, allow_pickle=False) as arrays:
        assert_array_equal(arrays["weights"], net.get_weights())
        assert json.loads(arrays["description"].tobytes())["model"]["arch"] == net.export_arch()
