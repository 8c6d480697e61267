import json
import re
import shutil
import subprocess

import pytest
from passes.kernels import HELPER, VEC, kernel, random_kernel, sync_in
from passes.test_random_kernels import sync_faults, with_sync

import ptolab
from ptolab.api.fix import fix
from ptolab.cli import main

TILES = "tile v0 0\ntile v1 2048\n"
STRAIGHT = TILES + "load v0 x 0\nset MTE2 V 0\nwait MTE2 V 0\ntabs v0 v1\nset V MTE3 0\nwait V MTE3 0\nstore v1 y 0\n"
RACY = STRAIGHT.replace("set V MTE3 0\nwait V MTE3 0\n", "")
LOOP = TILES + (
    "set V MTE2 0\nfor i 3 {\nwait V MTE2 0\nload v0 x 0\nset MTE2 V 0\nwait MTE2 V 0\ntabs v0 v1\nset V MTE2 0\n}\n"
    "wait V MTE2 0\nset V MTE3 0\nwait V MTE3 0\nstore v1 y 0\n"
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "k.pto"


def fixed(path, text, *args, **options):
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return fix(path, *args, **options)


def test_a_missing_pair_is_put_back(path):
    result = fixed(path, kernel(RACY))
    assert (result.before.verdict, result.after.verdict, result.added) == ("error", "clean", 2)
    assert sync_in(result.data.decode()) == sync_in(kernel(STRAIGHT))
    assert path.read_text() == kernel(RACY)


@pytest.mark.parametrize("body", [STRAIGHT, LOOP])
def test_a_right_kernel_is_left_alone(path, body):
    result = fixed(path, kernel(body, arch="a5"))
    assert (result.diff, result.added, result.after.verdict) == (b"", 0, "clean")


@pytest.mark.parametrize("number", [n for n, line in enumerate(LOOP.splitlines()) if line[:4] in ("set ", "wait")])
def test_any_one_missing_half_is_supplied(path, number):
    lines = LOOP.splitlines()
    result = fixed(path, kernel("\n".join(lines[:number] + lines[number + 1 :]), arch="a5"))
    assert (result.before.verdict != "clean", result.after.verdict, result.added) == (True, "clean", 1)


def test_a_branch_that_the_check_does_not_take(path):
    text = kernel(STRAIGHT + "scf.if %p0 {\nload v1 x 8\n}")
    result = fixed(path, text, None, None, 1, 1, False, False)
    assert result.before.verdict == "clean"
    assert not list(sync_faults(result.data.decode())) and list(sync_faults(text))


def test_a_kernel_with_no_sync_gets_all_of_it(path):
    text = kernel(TILES + "load v0 x 0\ntabs v0 v1\nstore v1 y 0")
    assert sync_in(fixed(path, text).data.decode()) == [*sync_in(kernel(STRAIGHT)), "barrier ALL"]
    assert not fixed(path, text, insert_sync=True).added


@pytest.mark.parametrize("seed", range(12))
def test_random_kernels_that_lost_the_flags_between_two_pipes(path, seed):
    text = with_sync(random_kernel(seed))
    for pipes in sorted(set(re.findall(r"_flag\[(<\w+>, <\w+>)", text)))[:1]:
        broken = re.sub(rf".*_flag(_dyn)?\[{pipes}.*\n", "", text)
        result = fixed(path, broken, None, None, 3, 3, True, True)
        assert not list(sync_faults(result.data.decode(), [(3, 3, 1, 1)]))


def test_a_race_between_cores_is_reported_and_not_papered_over(path):
    result = fixed(path, kernel(STRAIGHT.replace("load v0 x 0", "load v0 y 0")), blocks=2)
    assert (result.added, result.after.verdict) == (0, "error")
    assert "between cores" in result.remarks[0]


def test_a_waived_race_stays(path):
    assert not fixed(path, kernel(RACY).replace("\n    return", " // ptolab: allow(race)\n    return")).added


def test_tiles_with_no_address_get_a_remark(path):
    assert "no address" in fixed(path, kernel(RACY.replace(TILES, "tile v0\ntile v1\n"))).remarks[0]


def test_the_old_bytes_are_kept(path):
    text = kernel(RACY).replace("    ", "\t").replace("\tpto.tstore", "\t// r\xe9sultat {\n\tpto.tstore").rstrip()
    data = b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode("latin-1")
    path.write_bytes(data)
    path.chmod(0o640)
    result = fix(path, write=True)
    new = rb"\tpto\.(set|wait)_flag\[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>\]\r\n"
    assert re.subn(new, b"", path.read_bytes()) == (data, 2)
    assert b"sultat {\r\n\tpto.tstore" in result.data
    assert path.stat().st_mode & 0o777 == 0o640 and [*path.parent.iterdir()] == [path]


def test_ops_over_several_lines_and_explicit_yields(path):
    body = LOOP.replace("tabs v0 v1\nset V MTE2 0\n", "tabs v0 v1\nscf.yield\n")
    result = fixed(path, kernel(body, arch="a5").replace(" outs(", "\n        outs("))
    assert (result.added, result.after.verdict) == (1, "clean")


def test_ops_that_share_a_line_are_refused(path):
    text = kernel(RACY).replace("\n    pto.tstore", " pto.tstore")
    with pytest.raises(ptolab.InputError, match=r"k\.pto:\d+:\d+: .*no line break"):
        fixed(path, text, write=True)
    assert path.read_text() == text


@pytest.mark.skipif(not shutil.which("patch"), reason="needs patch")
def test_patch_takes_the_diff(path):
    text = kernel(TILES + "".join("load v0 x 0\n" + "// room\n" * n + "store v0 y 0\n" for n in (0, 5, 9)))
    result = fixed(path, text.rstrip())
    subprocess.run(["patch", "--fuzz=0", str(path)], input=result.diff, check=True)
    assert path.read_bytes() == result.data


def test_command(path, capsys):
    path.write_text(kernel(RACY))
    assert main(["fix", str(path)]) == 0
    out, err = capsys.readouterr()
    assert "\n+    pto.set_flag[<PIPE_V>, <PIPE_MTE3>" in out and "2 lines to add" in err
    assert main(["fix", str(path), "--write", "--json", "--pto-arch=a3"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["verdict"], facts["before"]["verdict"], facts["written"]) == ("clean", "error", True)
    assert main(["fix", str(path)]) == 0
    assert "nothing to add" in capsys.readouterr().err
    assert main(["fix", str(path.parent)]) == main(["fix", str(path.with_name("none.pto"))]) == 2


def test_a_race_across_a_call(path):
    call = f"func.call @helper(%v1, %y) : ({VEC}, !pto.ptr<f32>) -> ()"
    result = fixed(path, kernel(STRAIGHT + call, others=HELPER))
    assert (result.before.verdict, result.after.verdict) == ("error", "clean")
    assert not fixed(path, result.data).added
