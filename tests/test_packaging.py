"""What the package declares about itself. The built wheel is checked by .ci/check-wheel."""

import re
import shutil
from pathlib import Path

import pytest
from nets import run_python

import hcnn

PACKAGE = Path(hcnn.__file__).parent
ROOT = Path(__file__).parents[1]
EXTRAS = {"matplotlib", "onnx", "onnxruntime", "pandas", "scipy", "sklearn", "torch"}


def test_the_package_needs_no_extra():
    # Notes the attempts, so that it can fail where the extras are not installed too.
    attempts = run_python("""
        import sys

        class Spy:
            def find_spec(self, name, path=None, target=None):
                print(name)

        sys.meta_path.insert(0, Spy())
        import hcnn, hcnn.datasets, hcnn.__main__
    """).stdout.split()
    assert "numpy" in attempts
    assert not EXTRAS.intersection(attempts)


def test_every_compiled_module_has_a_stub():
    compiled = [path for path in PACKAGE.rglob("*") if path.suffix in {".so", ".pyd"}]
    assert compiled
    assert [path for path in compiled if not path.with_name(path.name.split(".")[0] + ".pyi").exists()] == []


def test_an_unbuilt_checkout_says_how_to_build_it(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "hcnn", ignore=shutil.ignore_patterns("*.so", "*.pyd"))
    result = run_python("import sys; sys.path.insert(0, sys.argv[1]); import hcnn", tmp_path, check=False)
    assert "ImportError" in result.stderr
    assert "make build" in result.stderr


def test_every_extra_that_an_error_recommends_exists():
    tomllib = pytest.importorskip("tomllib")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    source = "".join(path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py"))
    recommended = set(re.findall(r'needing\("(\w+)"\)', source))
    assert recommended
    assert recommended <= set(project["optional-dependencies"])
