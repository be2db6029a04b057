"""Builds a base commit and the working tree, and fails if the working tree is slower."""

import dataclasses
import hashlib
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.report import Tables
from bench.timing import Figure, interleave, ratio
from bench.worker import hcnn_calls, worker
from bench.workloads import BATCH_CALLS, WORKLOADS

ROOT = Path(__file__).parents[1]
BUILDS = ROOT / "build" / "regression"
SOURCES = ("hcnn", "setup.py", "pyproject.toml")
PAIRS = 10
LIMIT = 1.15
SHORT_BATCH = 32

Case = tuple[str, str]
CASES = [(name, call) for name in WORKLOADS for call in BATCH_CALLS] + [
    (name, call) for name in ("series", "tiny") for call in ("train_step", "predict")
]


def run(base: str, short: bool) -> tuple[Tables, bool]:
    """The figures, and whether the working tree passes."""
    builds = {"base": _build(base), "new": _build(_working_tree())}
    first = _compare(builds, CASES, short)
    suspects = [case for case in CASES if first[case].median > LIMIT]
    second = _compare(builds, suspects, short) if suspects else {}
    confirmed = [case for case in suspects if second[case].median > LIMIT]
    rows = [
        {
            "workload": case[0],
            "call": case[1],
            "time / base": first[case],
            "rerun": second.get(case, ""),
            "verdict": "SLOWER" if case in confirmed else "ok",
        }
        for case in CASES
    ]
    return {f"The working tree against {base}": rows}, not confirmed


def _compare(builds: dict[str, Path], cases: list[Case], short: bool) -> dict[Case, Figure]:
    """Each pair is two fresh processes, since a process's memory layout alone can shift its speed."""
    ratios: dict[Case, list[float]] = {case: [] for case in cases}
    for _ in range(PAIRS):
        order = random.sample(list(builds), 2)
        with (
            worker("hcnn", path=str(builds[order[0]])) as one,
            worker("hcnn", path=str(builds[order[1]])) as other,
        ):
            processes = dict(zip(order, (one, other), strict=True))
            for name in dict.fromkeys(name for name, _ in cases):
                workload = WORKLOADS[name]
                if short:
                    workload = dataclasses.replace(workload, batch=min(workload.batch, SHORT_BATCH))
                for process in processes.values():
                    process.load(hcnn_calls, workload)
                for call in (call for of, call in cases if of == name):
                    timers = {
                        side: process.timer(call, 0.005 if short else 0.03)
                        for side, process in processes.items()
                    }
                    seconds = interleave(timers, 3 if short else 5)
                    ratios[name, call].append(ratio(seconds["new"], seconds["base"]).median)
    return {case: Figure.of(values) for case, values in ratios.items()}


def _working_tree() -> str:
    """A git tree of the files as they are now, made without touching the real index."""
    with tempfile.TemporaryDirectory() as folder:
        index = {"GIT_INDEX_FILE": str(Path(folder, "index"))}
        _git("add", "--all", **index)
        return _git("write-tree", **index).decode().strip()


def _build(revision: str) -> Path:
    """Installs a revision in a folder named by its sources, unless that is already there."""
    key = _git("ls-tree", revision, *SOURCES) + sys.version.encode() + os.environ.get("CC", "").encode()
    target = BUILDS / hashlib.sha256(key).hexdigest()[:16]
    if not target.exists():
        print(f"building {revision}", file=sys.stderr)
        BUILDS.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILDS) as folder:
            subprocess.run(["tar", "-x", "-C", folder], input=_git("archive", revision), check=True)
            installed = Path(folder, "installed")
            subprocess.run(
                [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", installed, folder],
                check=True,
            )
            installed.rename(target)
    return target


def _git(*arguments: str, **environment: str) -> bytes:
    return subprocess.check_output(["git", *arguments], cwd=ROOT, env={**os.environ, **environment})
