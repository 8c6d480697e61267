import textwrap

import pytest

import ptolab

PRELUDE = """\
#include <pto/pto-inst.hpp>
using namespace pto;
using Row = Tile<TileType::Vec, float, 1, 8>;
using Eight = GlobalTensor<float, Shape<1, 1, 1, 1, 8>, Stride<8, 8, 8, 8, 1>>;
"""


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    pytest.importorskip("ziglang")
    monkeypatch.setenv("PTOLAB_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def write(tmp_path):
    """Writes a kernel file after the prelude."""

    def write(text, name="k.cpp"):
        (tmp_path / name).write_text(PRELUDE + textwrap.dedent(text), encoding="utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def kernel(write):
    return lambda text, **options: ptolab.load(write(text), **options)
