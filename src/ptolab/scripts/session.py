"""What an adapter hands its launches to."""

from __future__ import annotations

import threading
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, Protocol

from ptolab.api.program import Program
from ptolab.diagnostics import InputError
from ptolab.driver.options import Options
from ptolab.findings import Finding
from ptolab.report import Report
from ptolab.report.outcome import is_waived
from ptolab.scripts.python_lines import python_first

_SOURCE_SUFFIXES = (".pto", ".cpp", ".py", ".json")


class ScriptLaunch(NamedTuple):
    name: str
    number: int  # from 1
    program: Program
    arguments: Sequence[Any]


class LaunchListener(Protocol):
    def options(self, launch: ScriptLaunch) -> Options: ...

    def accepts(self, finding: Finding) -> bool: ...

    def finished(self, launch: ScriptLaunch, report: Report) -> None: ...


class ScriptSession:
    """One for a process. Launches from several threads run one after another."""

    def __init__(self, listener: LaunchListener) -> None:
        self.refusals: list[InputError] = []  # they fail the script even if it catches them
        self.before_each_test: list[Callable[[Namespace], object]] = []  # called with pytest's options
        self.on_conftest: list[Callable[[ModuleType], object]] = []  # called with each, before the first test
        self._listener = listener
        self._launches = 0
        self._lock = threading.RLock()
        self._kept: dict[Path, bytes] = {}

    def launch(
        self,
        name: str,
        program: Program,
        arguments: Sequence[Any],
        *,
        folder: Path | None = None,
        reword: Callable[[Finding], Finding] = python_first,
        **options: Any,
    ) -> Report:
        """Runs the program on the script's own arrays. A finding raises nothing, so that the script can go on.

        `options` are the fields of `Options` that the launch decides, such as `blocks`. The sources in `folder` are
        kept if there are findings. `reword` puts a finding into the framework's terms.
        """

        def accepts(finding: Finding) -> bool:
            retold = reword(finding)
            return is_waived(retold) or self._listener.accepts(retold)

        with self._lock:
            self._launches += 1
            launch = ScriptLaunch(name, self._launches, program, arguments)
            try:
                report = program.execute(arguments, self._listener.options(launch)._replace(accepts=accepts, **options))
                retold = Report.of(map(reword, report.findings))  # a line that it names only now may waive it
                report.findings, report.waived = retold.findings, report.waived + retold.waived
                self._listener.finished(launch, report)
            except InputError as error:
                self.refuse(error, folder)
                raise
            if folder and (report.verdict != "clean" or report.mismatches):
                self._keep(folder)
            return report

    def refuse(self, error: InputError, folder: Path | None) -> None:
        """Notes that a launch could not be run."""
        self.refusals.append(error)
        if folder:
            self._keep(folder)

    def _keep(self, folder: Path) -> None:
        files = (file for file in folder.absolute().rglob("*") if file.suffix in _SOURCE_SUFFIXES and file.is_file())
        self._kept |= {file: file.read_bytes() for file in files if file not in self._kept}

    def restore_folders(self) -> None:
        """Puts back the sources that findings point into, if the script has deleted them."""
        with self._lock:
            for file, content in self._kept.items():
                if not file.exists():
                    file.parent.mkdir(parents=True, exist_ok=True)
                    file.write_bytes(content)
            self._kept.clear()
