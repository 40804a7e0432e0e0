"""The code in the docs runs, and a comment after a print is its output."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from matplotlib import pyplot

from fastreg.cli import main

pytestmark = pytest.mark.unsanitized

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

pyplot.switch_backend("agg")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path, monkeypatch, capfd):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(encoding="utf-8"), {}
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(code, names)
        assert capfd.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", code)
    pyplot.close("all")
    for script in re.findall(r"```sh\n(.*?)```", text, re.DOTALL):
        for line in re.findall(r"^fastreg (.*)", script, re.MULTILINE):
            assert main(shlex.split(line)) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
