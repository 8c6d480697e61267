"""`pytest --ptolab`. pytest loads this file wherever ptolab is installed, so without that option it does nothing."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("ptolab").addoption
    add("--ptolab", action="store_true", help="run with ptolab as the device; a kernel with an error fails its test")
    add(
        "--ptolab-options",
        default="",
        metavar="OPTIONS",
        help="the options of `ptolab exec`, such as --ptolab-options='--baseline known.json'",
    )


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """The hooks must be in place before a `conftest.py` imports a framework."""
    given = early_config.known_args_namespace
    if given.ptolab:
        from ptolab.cli.pytest_session import PytestSession

        early_config.pluginmanager.register(PytestSession(given.ptolab_options), "ptolab-session")
