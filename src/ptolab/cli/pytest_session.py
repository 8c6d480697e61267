"""The hooks of `pytest --ptolab`."""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Generator
from types import ModuleType

import pytest

from ptolab.cli import scripted
from ptolab.diagnostics import InputError
from ptolab.scripts.adapters import install
from ptolab.scripts.ledger import LaunchRecord
from ptolab.scripts.session import ScriptSession
from ptolab.scripts.upstream import HookLost


class PytestSession:
    """A test's launches travel on its report, so that with pytest-xdist the main process sums them all up."""

    def __init__(self, options: str) -> None:
        parser = argparse.ArgumentParser("--ptolab-options", allow_abbrev=False, add_help=False)
        scripted.configure(parser)
        parser.add_argument("--warnings-as-errors", action="store_true")
        self._args = parser.parse_args(shlex.split(options))
        self._records: list[LaunchRecord] = []  # since the last report
        self._unshown: list[str] = []
        self._remarks: list[str] = []
        try:
            self._ledger = scripted.ledger_of(self._args)
            self._options = scripted.LaunchOptions(
                self._args, self._ledger, lambda report: self._records.append(self._ledger.record_of(report))
            )
            self._session = ScriptSession(self._options)
            install(self._session)
        except InputError as error:
            raise pytest.UsageError(str(error)) from None

    def pytest_configure(self, config: pytest.Config) -> None:
        """pytest-xdist's environment variable would not do: a pytest that a worker starts inherits it."""
        self._options.worker = getattr(config, "workerinput", {}).get("workerid", "")

    def _stop_if_half_hooked(self) -> None:
        for refusal in self._session.refusals:
            if isinstance(refusal, HookLost):
                pytest.exit(str(refusal), pytest.ExitCode.USAGE_ERROR)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._stop_if_half_hooked()
        for plugin in session.config.pluginmanager.get_plugins():
            if isinstance(plugin, ModuleType) and plugin.__name__.endswith("conftest"):
                for change in self._session.on_conftest:
                    change(plugin)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        for prepare in self._session.before_each_test:
            prepare(item.config.option)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        self._stop_if_half_hooked()
        self._session.restore_folders()
        records, self._records = self._records, []
        refusals, self._session.refusals = self._session.refusals, []
        failures = [text for record in records for text in self._ledger.failures(record, self._args.warnings_as_errors)]
        text = "\n\n".join(dict.fromkeys([*failures, *(f"error: {refusal}" for refusal in refusals)]))
        if text and report.passed:
            report.outcome, report.longrepr = "failed", text
        elif text and report.failed:
            report.sections.append(("ptolab", text))
        vars(report).update(ptolab_launches=records, ptolab_shown=failures if report.failed else [])
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for record in getattr(report, "ptolab_launches", ()):
            fresh = (text for text in self._ledger.add(record) if text not in report.ptolab_shown)
            self._unshown += [f"{report.nodeid}:\n{text}" for text in fresh]

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._options.worker:
            return
        for record in self._records:  # launches outside any test
            self._unshown += self._ledger.add(record)
        self._session.restore_folders()
        try:
            self._remarks = list(filter(None, [self._ledger.save()]))
        except InputError as error:
            self._remarks, session.exitstatus = [f"error: {error}"], pytest.ExitCode.USAGE_ERROR

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
        if config.option.collectonly:
            return
        terminalreporter.section("ptolab")
        remarks = [] if config.pluginmanager.has_plugin("dsession") else self._options.remarks()
        for text in self._unshown:
            terminalreporter.line(f"{text}\n")
        for line in (*remarks, *self._remarks, *self._ledger.summary()):
            terminalreporter.line(line)
