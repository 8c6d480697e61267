"""`ptolab test`, as a user or a CI job meets it."""

import csv
import json
import os
import signal
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from suite.suite_cases import ENDLESS, RACY, SOUND, X, wait_for, write_build, write_case, write_script

from ptolab.suite import Settings, find_cases, run_cases


def names(ptolab, *words):
    status, out, _ = ptolab("test", "--list", *words)
    assert status == 0
    return out.split()


def test_a_mixed_suite_is_reported_in_every_form(ptolab, tmp_path):
    write_case(tmp_path / "s/fine")
    write_case(tmp_path / "s/later", skip="waits for a new golden")
    write_case(tmp_path / "s/more/racy", RACY)
    write_case(tmp_path / "s/more/wrong", expected={"y": X})
    (write_case(tmp_path / "s/torn") / "case.json").write_text("{")
    status, out, _ = ptolab("test", "s", "--tsv", "out/r.tsv", "--junit", "out/r.xml")
    assert status == 1
    assert out.endswith("OK 1 / FAIL 3 / SKIP 1\n")
    assert "SKIP later: waits for a new golden" in out
    assert "FAIL torn [load]\n     s/torn/case.json:1:2: not JSON" in out
    assert "FAIL more/wrong [compare]\n     wrong values in y: 15 of 16" in out

    rows = [line.split("\t")[:3] for line in (tmp_path / "out/r.tsv").read_text().splitlines()]
    assert rows[1:] == [
        ["fine", "OK", ""],
        ["later", "SKIP", ""],
        ["more/racy", "FAIL", "check"],
        ["more/wrong", "FAIL", "compare"],
        ["torn", "FAIL", "load"],
    ]
    suite = ElementTree.parse(tmp_path / "out/r.xml").find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "skipped")] == ["5", "3", "1"]
    assert [failure.get("type") for failure in suite.iter("failure")] == ["check", "compare", "load"]

    assert names(ptolab, "s", "--failed") == ["more/racy", "more/wrong", "torn"]
    assert names(ptolab, "s", "--failed-in", "out/r.tsv", "-k", "more") == ["more/racy", "more/wrong"]
    (tmp_path / "s/more/racy/kernel.pto").write_text(SOUND)
    facts = json.loads(ptolab("test", "s", "--failed", "--json", "-j", 1)[1])
    assert (facts["verdict"], facts["counts"]) == ("error", {"OK": 1, "FAIL": 2, "SKIP": 0})
    assert names(ptolab, "s", "--failed") == ["more/wrong", "torn"]


def test_cases_are_found_and_chosen(ptolab, tmp_path):
    for name in ("a/one", "a/one/nested", "a/.hidden/x", "a/deep/two", "b/one", "b/lost"):
        write_case(tmp_path / name)
    (tmp_path / "b/lost/case.json").unlink()
    (tmp_path / "a/deep/circle").symlink_to(tmp_path / "a")
    assert names(ptolab, "a") == ["deep/two", "one"]
    assert names(ptolab, "a", "b", "a/one") == ["a/deep/two", "a/one", "b/lost", "b/one"]
    assert names(ptolab, "a/one") == names(ptolab, "a/one/case.json") == ["one"]
    assert names(ptolab, "a", "b", "-k", "one$", "-k", "two", "--exclude", "^b") == ["a/deep/two", "a/one"]
    assert "FAIL lost [load]" in ptolab("test", "b", "-k", "lost")[1]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["gone"], "gone: No such file"),
        (["s", "empty"], "empty holds no cases"),
        (["s", "-k", "nothing"], "leave none of the 1 cases"),
        (["s", "-k", "("], "not a regular expression"),
        (["s", "--failed"], "none of these cases failed"),
        (["s", "--failed-in", "s/a/case.json"], "not a table from --tsv"),
        (["s", "--failed-in", "other.tsv"], "other.tsv:2:1: there is no case 'b'"),
        (["s", "-j", "0"], "at least 1"),
        (["s", "--timeout", "nan"], "the time limit must be"),
        (["s", "--junit", "empty"], "cannot write empty"),
        (["s", "--scheduler", ""], "address is empty"),
    ],
)
def test_a_run_that_would_test_nothing_does_not_pass(ptolab, tmp_path, words, complaint):
    write_case(tmp_path / "s/a")
    (tmp_path / "empty").mkdir()
    (tmp_path / "other.tsv").write_bytes(b"\xef\xbb\xbfname\tstatus\r\nb\tFAIL\r\n")
    status, out, err = ptolab("test", *words)
    assert (status, out) == (2, "")
    assert complaint in err


def test_users_text_stays_text(ptolab, tmp_path):
    name = '=SUM(1)\t"<&]]>\n\x1b[31m 核\\n'
    (write_case(tmp_path / "s" / name) / "case.json").write_text('{"blocks": "</failure>\\u0001\\ud800"}')
    write_case(tmp_path / "s/plain", skip="@cmd\r")
    _, out, _ = ptolab("test", "s", "--tsv", "r.tsv", "--junit", "r.xml")
    assert "\x1b" not in out

    lines = (tmp_path / "r.tsv").read_bytes().decode().splitlines()
    assert [line.count("\t") for line in lines] == [4, 4, 4]
    _, odd, plain = csv.reader(lines, "excel-tab")
    assert (odd[0], plain[4]) == ("'=SUM(1)\\t\"<&]]>\\n\\x1b[31m 核\\\\n", "'@cmd\\r")
    assert len(json.loads(ptolab("test", "s", "--failed-in", "r.tsv", "--json")[1])["cases"]) == 1

    case = ElementTree.parse(tmp_path / "r.xml").find(".//testcase")
    assert case.get("name") == '=SUM(1)\\t"<&]]>\\n\\x1b[31m 核\\n'
    assert "</failure>" in case.find("failure").text


def test_what_is_not_modelled_is_skipped_and_never_clean(ptolab, tmp_path):
    folder = write_build(tmp_path / "outside")
    config = folder / "kernel_config.py"
    config.write_text(config.read_text().replace('"core_type"', '"external": True, "core_type"'))
    (folder / "case.json").write_text("{}")
    status, out, _ = ptolab("test", "outside")
    assert (status, out.splitlines()[-1]) == (3, "OK 0 / FAIL 0 / SKIP 1")


def test_a_crash_or_a_hang_costs_only_its_own_case(tmp_path):
    write_script(tmp_path / "1_killed", "os.kill(os.getpid(), signal.SIGKILL)")
    write_script(tmp_path / "2_exits", "print('farewell', file=sys.stderr, flush=True); os._exit(7)")
    write_script(tmp_path / "3_deaf", "signal.signal(signal.SIGINT, signal.SIG_IGN); time.sleep(600)", timeout=0.5)
    write_script(tmp_path / "4_noisy", "os.write(1, b'noise'); os.chdir('/'); assert not sys.stdin.read()")
    write_script(tmp_path / "5_threads", "assert os.environ['OPENBLAS_NUM_THREADS'] == '1'")
    (tmp_path / "6_endless").mkdir()
    (tmp_path / "6_endless/kernel.pto").write_text(ENDLESS)
    (tmp_path / "6_endless/case.json").write_text('{"timeout": 1, "check": false, "limits": {"steps": 1e15}}')
    write_case(tmp_path / "7_fine")
    results = run_cases(find_cases([tmp_path]), Settings(), workers=2)
    killed, exits, deaf, noisy, threads, endless, fine = (case.outcome for case in results.cases)
    assert [outcome.status for outcome in (noisy, threads, fine)] == ["OK"] * 3
    assert {(outcome.status, outcome.stage) for outcome in (killed, exits, deaf, endless)} == {("FAIL", "run")}
    assert killed.message.startswith("crashed with signal 9")
    assert exits.message == "crashed with exit status 7\nfarewell"
    assert (deaf.headline, endless.headline) == ("timed out after 0.5 s", "timed out after 1 s")


def test_ctrl_c_reports_what_is_done_and_leaves_no_process(tmp_path):
    write_case(tmp_path / "s/1_fine")
    pid = tmp_path / "pid"
    write_script(tmp_path / "s/2_slow", f"pathlib.Path({str(pid)!r}).write_text(str(os.getpid())); time.sleep(600)")
    write_case(tmp_path / "s/3_never")
    start = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); import ptolab.__main__"
    words = [sys.executable, "-c", start, "test", "s", "-j", "1", "--tsv", "r.tsv"]
    with subprocess.Popen(words, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as command:
        wait_for(lambda: pid.exists() and pid.read_text())
        command.send_signal(signal.SIGINT)
        assert command.communicate(timeout=60)[0].endswith("OK 1 / FAIL 0 / SKIP 2\n")
    assert command.returncode == 130
    assert (tmp_path / "r.tsv").read_text().count("interrupted") == 2
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid.read_text()), 0)
