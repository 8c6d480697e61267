"""`ptolab check --format github`, read by the rules of GitHub's "Workflow commands for GitHub Actions"."""

import re
from urllib.parse import unquote

from suite.suite_cases import RACY, SOUND

PROPERTIES = {"title", "file", "col", "endColumn", "line", "endLine"}


def commands(output):
    """Every line that the runner would take for a command: its name, its properties and its message."""
    found = []
    for line in re.split(r"[\r\n]", output):
        if match := re.fullmatch(r"\s*::([\w-]+)(?: (.*?))?::(.*)", line):
            name, listed, message = match.groups("")
            assert not re.search("%(?!25|0D|0A|3A|2C)", listed) and not re.search("%(?!25|0D|0A)", message)
            pairs = (pair.split("=", 1) for pair in listed.split(",") if pair)
            properties = {key: unquote(value) for key, value in pairs}
            assert properties.keys() <= PROPERTIES
            found.append((name, properties, unquote(message)))
    return found


def test_a_finding_is_an_annotation_on_its_line(ptolab, tmp_path):
    name = "a,b::c %0A\n.pto"
    (tmp_path / name).write_text(RACY)
    (tmp_path / "fine.pto").write_text(SOUND)
    status, out, _ = ptolab("check", name, "fine.pto", "--format", "github")
    ((level, properties, message),) = commands(out)
    assert (status, level) == (1, "error")
    assert properties == {"file": name, "line": "22", "col": "3", "title": "ptolab: race"}
    assert "%out" in message and "\n" in message


def test_bad_input_is_an_annotation(ptolab, tmp_path):
    (tmp_path / "k.pto").write_text(SOUND.replace("%in,", "%typo,"))
    status, out, _ = ptolab("check", "k.pto", "gone.pto", "--format", "github")
    (_, place, _), (level, _, message) = commands(out)
    assert (status, place["file"], place["line"]) == (2, "k.pto", "21")
    assert (level, "gone.pto" in message) == ("error", True)


def test_a_note_is_a_notice(ptolab, tmp_path):
    spare = "".join(f"  pto.{op}_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID1>]\n" for op in ("set", "wait"))
    (tmp_path / "k.pto").write_text(SOUND.replace("  return", spare + "  return"))
    status, out, _ = ptolab("check", "k.pto", "--notes", "--format", "github")
    assert (status, {name for name, _, _ in commands(out)}) == (0, {"notice"})


def test_what_a_kernel_prints_is_not_a_command(ptolab, tmp_path):
    (tmp_path / "k.pto").write_text(SOUND.replace("  return", '  pto.print ins("::error::%d", %block : i64)\n  return'))
    status, out, _ = ptolab("check", "k.pto", "--format", "github")
    assert (status, commands(out)) == (0, [])


def test_on_a_runner_the_path_does_not_depend_on_the_working_directory(ptolab, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path.parent))
    (tmp_path / "k.pto").write_text(RACY)
    ((_, place, _),) = commands(ptolab("check", "k.pto", "--format", "github")[1])
    assert place["file"] == str(tmp_path / "k.pto")
