"""Every Python block of the manual runs, page by page, and so does every example."""

import re
import runpy
from importlib.util import find_spec
from pathlib import Path

import matplotlib
import pytest

import jtree

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))
matplotlib.use("agg")


def snippets(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if snippets(page)], ids=lambda p: p.name)
def test_snippets(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for snippet in snippets(page):
        # onnxruntime has no wheels for the newest Python.
        if "import onnxruntime" not in snippet or find_spec("onnxruntime"):
            exec(compile(snippet, page.name, "exec"), names)


@pytest.mark.parametrize("name", ["pruning.md", "tables.md", "textbook.md", "viewing.md"])
def test_pages_show_what_their_snippets_print(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page, names = (ROOT / "docs" / name).read_text("utf-8"), {}
    blocks = re.findall(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", page, re.DOTALL)
    for snippet, shown in blocks:
        exec(snippet, names)
        printed = capsys.readouterr().out
        assert not shown or shown.rstrip() == printed.rstrip()


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_examples(example, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [str(example)])
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out or list(tmp_path.iterdir())


def anchors(page):
    """What GitHub makes of the headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (name or page.name)
        assert target.exists()
        assert not anchor or anchor in anchors(target), name


def test_the_reference_names_everything_public():
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    names = set(jtree.__all__)
    for name in jtree.__all__:
        if name[0].isupper():
            names |= set(getattr(jtree, name)().get_params())
    assert {name for name in names if f"`{name}" not in reference} == set()
