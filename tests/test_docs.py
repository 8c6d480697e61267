"""Runs the code blocks of the README and the manual.

The blocks of a page run in order, in a scratch folder with a copy of `examples/`. Python blocks share a namespace, and
a `text` block straight after one is its output. In a `console` block, the lines under a command are its output. Output
must appear in order, and `...` stands for anything. A block with `title="NAME"` is saved as that file.
"""

import contextlib
import io
import os
import re
import shutil
import subprocess
import sys
import textwrap
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import pytest

import ptolab

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# The pages whose examples need more than the `test` extra.
NEEDS = {"cpp": ["ziglang"], "pypto": ["pypto", "torch"], "ptodsl": ["ptodsl", "torch"]}
LINK = re.compile(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)")
FENCE = re.compile(r"^( *)```(\w*)([^\n]*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
NOT_RUN = re.compile(r"(pip|git|pytest|ruff|mypy|ptoas)\b|\.ci/|python benchmarks/")


class Block(NamedTuple):
    language: str
    title: str
    text: str
    line: int
    output: str


def blocks(text):
    found = list(FENCE.finditer(text))
    for match, after in zip(found, [*found[1:], None], strict=False):
        shown = after and after[2] == "text" and not text[match.end() : after.start()].strip()
        title = re.search(r'title="([^"]+)"', match[3])
        line = text.count("\n", 0, match.start(4)) + 1
        yield Block(match[2], title[1] if title else "", textwrap.dedent(match[4]), line, after[4] if shown else "")


def assert_shows(output, expected, where):
    rest = " ".join(output.split())
    for piece in re.split(r"\n|\.\.\.", expected):
        piece = " ".join(piece.split())
        assert piece in rest, f"{where}: {piece!r} is missing from, or out of order in:\n{output}"
        rest = rest[rest.index(piece) + len(piece) :]


def run_python(block, namespace, where):
    # From a file, as a reader would run it: kernels are traced from their source.
    path = Path(f"block_{block.line}.py").absolute()
    path.write_text(block.text, encoding="utf-8")
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exec(compile(block.text, str(path), "exec"), namespace)
    assert_shows(output.getvalue(), block.output, where)


def run_console(block, where):
    environment = os.environ | {"PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]}
    for step in re.split(r"^\$ ", block.text.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
        command, _, expected = step.partition("\n")
        if NOT_RUN.match(command):
            continue
        done = subprocess.run(command, shell=True, env=environment, capture_output=True, encoding="utf-8", check=False)
        output = done.stdout + done.stderr
        assert "Traceback" not in output and (done.returncode == 0 or expected.strip()), f"{where}: {command}\n{output}"
        assert_shows(output, expected, where)


def name_of(page):
    return page.relative_to(ROOT).with_suffix("").as_posix().removeprefix("docs/")


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def links(page):
    """The file and the anchor of each link within the repository."""
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in LINK.findall(text)]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_page(page, tmp_path, monkeypatch):
    if missing := [name for name in NEEDS.get(page.stem, ()) if not find_spec(name)]:
        pytest.skip(f"needs {' and '.join(missing)}")
    run_page(page, ROOT / "examples", tmp_path, monkeypatch)


def run_page(page, examples, tmp_path, monkeypatch):
    monkeypatch.setenv("PTOLAB_CACHE", str(tmp_path / "cache"))
    shutil.copytree(examples, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in blocks(page.read_text(encoding="utf-8")):
        where = f"{page.name}:{block.line}"
        if block.title:
            Path(block.title).parent.mkdir(parents=True, exist_ok=True)
            Path(block.title).write_text(block.text, encoding="utf-8")
        elif block.language == "python":
            run_python(block, namespace, where)
        elif block.language == "console":
            run_console(block, where)
        elif block.language == "mlir" and "func.func" in block.text:
            ptolab.load(block.text)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_links_resolve(page):
    assert [file for file, _ in links(page) if not file.exists()] == []
    assert [(file, anchor) for file, anchor in links(page) if anchor and anchor not in anchors(file)] == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/index.md"
    assert set(PAGES) - {file for file, _ in links(index)} == {ROOT / "README.md", index}


def test_output_that_is_not_shown_fails():
    assert_shows("one  two\nthree", "one ... three", "")
    with pytest.raises(AssertionError, match="out of order"):
        assert_shows("one two", "two\none", "")
