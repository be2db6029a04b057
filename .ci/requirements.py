"""Prints what pyproject.toml requires for `build` or for an extra, one requirement a line.

pip can install these only along with the project, which would compile the core again each time.
"""

import sys
from pathlib import Path

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

settings = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))
project = settings["project"]
groups = {"build": settings["build-system"]["requires"], **project["optional-dependencies"]}
print(*project["dependencies"], *groups[sys.argv[1]], sep="\n")
