"""What hcnn chooses when it is imported, and the command line."""

import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from nets import run_python

import hcnn
from hcnn import _machine

REPORT = "import hcnn; print(hcnn.runtime_info().isa, hcnn.runtime_info().overrides)"


def command(*arguments, check=True):
    return run_python("import runpy; runpy.run_module('hcnn', run_name='__main__')", *arguments, check=check)


def test_the_fastest_instruction_set_is_the_default():
    assert run_python(REPORT, HCNN_ISA="").stdout.split()[0] == hcnn.runtime_info().available_isas[0]


@pytest.mark.parametrize("isa", hcnn.runtime_info().available_isas)
def test_an_instruction_set_can_be_forced(isa):
    report = run_python(REPORT, HCNN_ISA=isa).stdout
    assert report.startswith(isa)
    assert f"'HCNN_ISA': '{isa}'" in report


def test_only_the_chosen_kernels_are_loaded():
    code = "import hcnn, sys; print(*sorted(n.split('.')[-1] for n in sys.modules if '_core.kernels.' in n))"
    assert run_python(code, HCNN_ISA="portable").stdout.split() == ["portable", "scalar"]


@pytest.mark.parametrize("strategy", ["block", "tiled", "spectral"])
def test_a_conv_strategy_can_be_forced(strategy):
    code = "from nets import *; print(make_net([conv(1), conv(32), conv(32, isotropic=True)]).summary())"
    assert run_python(code, HCNN_CONV=strategy).stdout.count(strategy) == 3


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("HCNN_ISA", "sse9"),
        ("HCNN_ISA", "avx2" if "neon" in hcnn.runtime_info().available_isas else "neon"),
        ("HCNN_CONV", "fft"),
    ],
)
def test_a_bad_override_is_named(name, value):
    error = run_python("import hcnn", check=False, **{name: value}).stderr.splitlines()[-1]
    assert name in error
    assert value in error


@pytest.mark.parametrize(
    ("dim", "c_in", "c_out", "expected"),
    [(10, 1, 16, "block"), (16, 1, 16, "tiled"), (10, 16, 16, "spectral")],
)
def test_the_strategy_follows_the_shape(isa, dim, c_in, c_out, expected):
    net = hcnn.HCNN.from_layers([hcnn.LayerSpec.conv(c_out)], dim=dim, input_channels=c_in, randomize=False)
    assert expected in net.summary()


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("4:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ("4:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_the_cgroup_quota(tmp_path, monkeypatch, membership, files, expected):
    for name, text in {"self/cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(_machine, "PROC", tmp_path)
    monkeypatch.setattr(_machine, "CGROUPS", tmp_path)
    assert _machine.cpu_quota() == expected


def test_an_unbuilt_checkout_says_how_to_build_it(tmp_path):
    shutil.copytree(
        Path(hcnn.__file__).parent, tmp_path / "hcnn", ignore=shutil.ignore_patterns("*.so", "*.pyd")
    )
    result = subprocess.run(
        [sys.executable, "-S", "-c", "import hcnn"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "make build" in result.stderr


def test_info_names_the_instruction_set():
    assert f"instruction set: {hcnn.runtime_info().isa}" in command("info").stdout


def accuracies(result):
    return [float(figure) for figure in re.findall(r"([\d.]+)%", result.stdout)]


def test_the_demo_learns_and_reloads():
    result = command("demo")
    trained, reloaded = accuracies(result)
    assert trained == reloaded > 90
    assert "samples per second" in result.stdout
    assert "100%" in result.stderr


def test_the_demo_trains_on_a_folder_of_images(tmp_path):
    rng = np.random.default_rng(0)
    for prefix in "train", "t10k":
        labels = rng.integers(3, size=2000, dtype=np.uint8)
        images = rng.integers(100, size=(2000, 5, 7), dtype=np.uint8)
        images[np.arange(2000), labels] = 255
        (tmp_path / f"{prefix}-images-idx3-ubyte").write_bytes(
            struct.pack(">4I", 0x803, 2000, 5, 7) + images.tobytes()
        )
        (tmp_path / f"{prefix}-labels-idx1-ubyte").write_bytes(
            struct.pack(">2I", 0x801, 2000) + labels.tobytes()
        )
    assert min(accuracies(command("demo", tmp_path))) > 99


def test_the_demo_names_a_folder_without_images(tmp_path):
    result = command("demo", tmp_path, check=False)
    assert result.returncode == 1
    assert result.stderr.startswith(f"error: {tmp_path} has no IDX file")
