import runpy
from pathlib import Path

from ptolab.ops import TILE_LEVEL

DOCS = Path(__file__).parent.parent / "docs"


def test_the_page_of_ops_is_current_and_whole():
    page = runpy.run_path(str(DOCS / "make_ops.py"))["page"]()
    assert (DOCS / "ops.md").read_text() == page, "run: python docs/make_ops.py"
    assert [
        name for name, op in TILE_LEVEL.items() if op.is_in_dialect and f"`{name.removeprefix('pto.')}`" not in page
    ] == []
