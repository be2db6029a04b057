"""The README's code runs, the manual's links lead somewhere, and the reference names all that is public."""

import importlib
import pkgutil
import re
from pathlib import Path

import pytest

import hcnn

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_readme_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGES[0].read_text("utf-8"), re.DOTALL)), {})
    assert float(capsys.readouterr().out.split()[0]) > 90


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


@pytest.mark.parametrize(
    "module",
    ["", *(f".{found.name}" for found in pkgutil.iter_modules(hcnn.__path__) if found.name[0] != "_")],
)
def test_the_reference_names_everything_public(module):
    try:
        names = importlib.import_module(f"hcnn{module}").__all__
    except ModuleNotFoundError as error:
        pytest.skip(str(error))
    words = set(re.findall(r"\w+", (ROOT / "docs/api.md").read_text("utf-8")))
    assert {name for name in [*names, *dir(hcnn.HCNN)] if name[0] != "_"} <= words
