"""The code in the docs runs, and prints what its comments, or the block of text after it, show."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from matplotlib import pyplot

import fastreg
from fastreg.cli import main

pytestmark = pytest.mark.unsanitized

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]

pyplot.switch_backend("agg")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path, monkeypatch, capfd):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(encoding="utf-8"), {}
    for code, shown in re.findall(
        r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", text, re.DOTALL
    ):
        exec(code, names)
        expected = re.findall(r"print\(.*\)  # (.*)", code) + shown.splitlines()
        assert capfd.readouterr().out.splitlines() == expected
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


def test_the_reference_lists_every_public_name():
    listed = re.findall(
        r"^   ([\w.]+)$", (ROOT / "docs/api.md").read_text(encoding="utf-8"), re.MULTILINE
    )
    public = [*fastreg.__all__, *(f"plot.{name}" for name in fastreg.plot.__all__)]
    assert {*listed, "__version__"} == set(public)
