"""Versions of a protocol against memory models."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from ptolab.diagnostics import InputError, Verdict, worst
from ptolab.protocols.barriers import Advice, advise_with
from ptolab.protocols.explorer import Exploration, Explorer
from ptolab.protocols.language import Protocol
from ptolab.protocols.models import MODELS, Model, models_named
from ptolab.protocols.ops import Edits


class Cell(NamedTuple):
    result: Exploration
    severity: Literal["error", "warning"]  # of its violations
    advice: Advice | None

    @property
    def verdict(self) -> Verdict:
        """A warning must not hide that the search was incomplete."""
        if self.result.violations and (self.severity == "error" or not self.result.incomplete):
            return self.severity
        return "incomplete" if self.result.incomplete else "clean"


class Survey(NamedTuple):
    title: str
    models: Sequence[Model]
    rows: Mapping[str, Sequence[Cell]]
    explained: bool  # barriers were judged, and the text shows the counterexamples

    @property
    def verdict(self) -> Verdict:
        return worst(cell.verdict for cells in self.rows.values() for cell in cells)


def select(protocols: Mapping[str, Protocol], names: Sequence[str]) -> Mapping[str, Protocol]:
    """The named versions, or all if none is named."""
    for name in names:
        if name not in protocols:
            raise InputError(f"there is no version {name!r}; choose from {', '.join(protocols)}")
    return {name: protocols[name] for name in names} or protocols


def survey(title: str, protocols: Mapping[str, Protocol], models: Iterable[str], limit: int, explain: bool) -> Survey:
    """With no `models` named, all are tried, and what fails only under the `lazy` hypothesis is a warning."""
    named = models_named(models)
    rows: dict[str, list[Cell]] = {}
    for name, protocol in protocols.items():
        explorer = Explorer(protocol, limit)
        rows[name] = []
        for model in named or MODELS:
            result = explorer.run(model, Edits())
            advice = advise_with(explorer, model) if explain and not result.incomplete else None
            rows[name].append(Cell(result, "warning" if model.holds_stores and not named else "error", advice))
    return Survey(title, named or MODELS, rows, explain)
