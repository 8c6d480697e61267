"""For every vector op, the C++ holds the same pto-isa calls as that of ptoas, on the same tiles."""

import re
import shutil
import subprocess

import pytest
from numerics.cases import CASES

import ptolab

pytestmark = pytest.mark.skipif(not shutil.which("ptoas"), reason="ptoas is not installed")

TILE = r"Tile<TileType::(\w+), (\w+), (\d+), (\d+), [^<>]*>"


def calls(function):
    """Tiles are told by their addresses, and constants by their values, whatever they are named."""
    text = re.sub(r"//.*|pto::|MrgSortExecutedNumList(?={)", "", function)
    for name, type_ in reversed(re.findall(r"using (\w+) = (Tile<.*>);", text)):
        text = re.sub(rf"\b{name}\b", type_, text)
    text = re.sub(TILE, r"[\1 \2 \3x\4]", text)
    known = dict(re.findall(r"(\w+) = (?:\(\w+\) ?)?([^;]*);", text))

    def meaning(word):
        word = word.strip().removeprefix("(uint64_t)")
        if word in known:
            return meaning(known[word])
        if word.startswith("&"):
            return "&" + meaning(word[1:])
        if number := re.fullmatch(r"(?:\(?\w+[()] ?)?(0x\w+|-?[\d.]+(?:e[-+]?\d+)?)[fuUL]*\)?", word):
            return str(float(int(number[1], 16) if "x" in number[1] else number[1]))
        return word

    for tile, address in re.findall(r"TASSIGN\((\w+), (.*?)\);", text):
        known[tile] = f"tile at {meaning(address)}"
    return [
        (name, template, [meaning(argument) for argument in arguments.split(",")])
        for name, template, arguments in re.findall(r"\b((?:PTOAS__)?T[A-Z_\d]+)(<[^;]*>)?\(([^;]*)\);", text)
        if name not in ("TASSIGN", "TRANDOM")
    ]


def by_function(cpp):
    head, *parts = re.split(r"void kernel(\d+)\(", cpp)
    aliases = "\n".join(re.findall(r"using \w+ = Tile<.*>;", head))
    return {int(number): calls(aliases + body) for number, body in zip(parts[::2], parts[1::2], strict=True)}


@pytest.fixture(scope="module", params=["a3", "a5"])
def both(request, tmp_path_factory):
    """Each case with our calls and theirs."""
    arch = request.param
    cases = [case for case in CASES if arch in case.archs and case.op != "taddrelu"]  # ptoas has no C++ for that
    functions = [
        "\n".join(case.text(arch, transfers=False).splitlines()[1:-1]).replace("@kernel", f"@kernel{number}")
        for number, case in enumerate(cases)
    ]
    path = tmp_path_factory.mktemp("calls") / "all.pto"
    path.write_text("\n".join([f'module attributes {{pto.target_arch = "{arch}"}} {{', *functions, "}"]))
    command = ["ptoas", f"--pto-arch={arch}", "--pto-level=level3", path]
    theirs = by_function(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout)
    ours = by_function(ptolab.load(path).compile(level=3))
    return [(case, ours[number], theirs[number]) for number, case in enumerate(cases)]


def gathers_columns(case):
    return case.op == "tgather" and "col" in case.tail


def gathers_matches(case):
    return case.op == "tgather" and "cmpMode" in case.after


def raises_integers(case):
    """ptoas passes no tmp for these, though pto-isa has no call without one."""
    return case.op in ("tpow", "tpows") and case.outs[0].data.dtype.kind == "i"


def test_the_calls_are_the_same(both):
    exceptions = (gathers_columns, gathers_matches, raises_integers)
    compared = [entry for entry in both if not any(applies(entry[0]) for applies in exceptions)]
    assert all(theirs for _, _, theirs in compared)
    for case, ours, theirs in compared:
        assert ours == theirs, case.statement()


def test_a_gather_of_columns_names_its_axis(both):
    """ptoas leaves it out, which makes pto-isa gather along the rows."""
    compared = [(ours, theirs) for case, ours, theirs in both if gathers_columns(case)]
    assert compared
    for ours, [(name, template, arguments)] in compared:
        assert ours == [(name, template[:-1] + ", GatherAxis::GATHER_COL>", arguments)]


def test_a_gather_of_matches_differs_only_in_where_the_thresholds_lie(both):
    [([(name, template, arguments)], [theirs])] = [(a, b) for case, a, b in both if gathers_matches(case)]
    arguments[2] = theirs[2][2]
    assert (name, template.replace("decltype(_k)", "[Vec float 1x8]"), arguments) == theirs
