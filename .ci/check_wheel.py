"""Run by an environment that has only the repaired wheel: checks what the wheel holds and links to."""

import sys
from importlib.metadata import files, version
from pathlib import Path

from threadpoolctl import threadpool_info, threadpool_limits

import hcnn

assert Path(hcnn.__file__).is_relative_to(sys.prefix), f"hcnn came from {hcnn.__file__}"
assert version("hcnn") == hcnn.__version__

paths = {Path(path) for path in files("hcnn")}
assert Path("hcnn/py.typed") in paths
sources = [path for path in paths if path.suffix in {".c", ".h", ".pyx", ".pxd", ".pxi"}]
assert not sources, f"the wheel holds {sources}"
stubs = {path.with_name(path.name.split(".")[0] + ".pyi") for path in paths if path.suffix == ".so"}
assert stubs
assert stubs <= paths, f"the wheel lacks {stubs - paths}"
folders = {path.parts[0] for path in paths}
assert folders == {"hcnn", "hcnn.libs", f"hcnn-{hcnn.__version__}.dist-info"}, folders

[runtime] = [library for library in threadpool_info() if library["user_api"] == "openmp"]
assert Path(runtime["filepath"]).parent.name == "hcnn.libs", runtime
unlimited = hcnn.runtime_info().threads
assert unlimited > 1, "this check needs two CPUs"
with threadpool_limits(1, user_api="openmp"):
    assert hcnn.runtime_info().threads == 1
assert hcnn.runtime_info().threads == unlimited
print(f"threadpoolctl limits {Path(runtime['filepath']).name} from {unlimited} threads to 1")
