"""Checks a protocol under a memory model."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from ptolab.diagnostics import InputError
from ptolab.protocols.language import Protocol
from ptolab.protocols.models import Model, models_named
from ptolab.protocols.ops import CodePosition, Edits, OpKind, definition, failed_assertion, located
from ptolab.protocols.search import Search
from ptolab.protocols.system import State, System, spinning
from ptolab.protocols.trace import Counterexample, TraceLine, explain
from ptolab.protocols.unfold import MAX_STEPS, Unfolding

DEFAULT_LIMIT = 200_000
CALLS_PER_STATE = 10  # recording this many calls costs about as much as visiting one state


class Violation(NamedTuple):
    kind: str  # "assertion" or "deadlock"
    message: str
    sites: tuple[CodePosition, ...]  # the assertion, or the waits that never end
    trace: Counterexample

    @property
    def key(self) -> CodePosition | None:
        """Each assertion is reported once, and so is deadlock."""
        return self.sites[0] if self.kind == "assertion" else None


class Exploration(NamedTuple):
    model: Model
    violations: tuple[Violation, ...]
    outcomes: tuple[Mapping[str, Any], ...]  # the variables and thread results of each way to finish
    states: int
    incomplete: str  # why the search may have missed something, if it may have

    @property
    def verdict(self) -> str:
        return "error" if self.violations else "incomplete" if self.incomplete else "clean"

    @property
    def deadlocks(self) -> bool:
        return any(violation.kind == "deadlock" for violation in self.violations)


def explore(protocol: Protocol, model: str = "armv8", *, limit: int = DEFAULT_LIMIT) -> Exploration:
    """Try every execution that `model` allows, visiting at most `limit` states."""
    return Explorer(protocol, limit).run(models_named([model])[0], Edits())


class Explorer:
    """Explores one protocol many times, recording its threads only once."""

    def __init__(self, protocol: Protocol, limit: int = DEFAULT_LIMIT) -> None:
        if limit < 1:
            raise InputError(f"the limit on states must be positive, not {limit}")
        self.unfolding = Unfolding(protocol)
        self._limit = limit

    def run(self, model: Model, edits: Edits) -> Exploration:
        states = 0
        unfolding = self.unfolding
        while unfolding.grow(self._limit * CALLS_PER_STATE):
            search = Search(System(unfolding, model, edits), unfolding.values, self._limit - states)
            ends = _Ends(unfolding.protocol, search)
            states += search.states
            if not search.finished:
                return ends.result(states, f"the search stopped at its limit of {self._limit} states")
            if not search.missing and not ends.unroll:
                return ends.result(states, ends.incomplete)
            for variable, value in sorted(search.missing):
                unfolding.add_value(variable, value)
            for wait in sorted(ends.unroll):
                unfolding.unroll(wait)
        return Exploration(
            model, (), (), states, f"the threads have too many paths for a limit of {self._limit} states"
        )


class _Witness(NamedTuple):
    depth: int
    state: State
    thread: int | None  # the thread that failed, if one did
    message: str


class _Ends:
    """Runs a search and sorts its final states."""

    def __init__(self, protocol: Protocol, search: Search) -> None:
        self.unroll: set[CodePosition] = set()
        self.incomplete = ""
        self._protocol = protocol
        self._search = search
        self._system = search.system
        self._witnesses: dict[CodePosition | None, _Witness] = {}
        self._outcomes: dict[tuple[object, ...], Mapping[str, Any]] = {}
        for state, depth in search.final_states():
            self._sort(state, depth)

    def result(self, states: int, incomplete: str) -> Exploration:
        order = sorted(self._witnesses, key=lambda site: site or ())
        violations = tuple(self._violation(site, self._witnesses[site]) for site in order)
        return Exploration(self._system.model, violations, tuple(self._outcomes.values()), states, incomplete)

    def _sort(self, state: State, depth: int) -> None:
        if any(node.held and not spinning(node) for node in state.threads):
            return  # the thread did more than spin, so the store could not have stayed buffered
        stopped = False
        for thread, node in enumerate(state.threads):
            op = node.op
            if op.kind is OpKind.CRASH:
                raise op.value
            if op.kind is OpKind.FAIL:
                self._witness(op.site, _Witness(depth, state, thread, op.value))
            elif op.kind is OpKind.UNROLL:
                self.unroll.add(op.site)
            elif op.kind is OpKind.TOO_LONG:
                name = self._system.names[thread]
                self.incomplete = (
                    f"{op.site}: {name} takes over {MAX_STEPS} steps; "
                    "write a spin loop as wait_until, or as compare_and_swap with wait=True"
                )
            else:
                continue
            stopped = True
        if stopped:
            return  # threads that wait for a stopped one are no deadlock
        if any(spinning(node) for node in state.threads):
            self._witness(None, _Witness(depth, state, None, ""))
        else:
            self._finish(state, depth)

    def _finish(self, state: State, depth: int) -> None:
        values = (*state.memory, *(node.op.value for node in state.threads))
        if values in self._outcomes:
            return
        names = [variable.name for variable in self._system.variables] + self._system.names
        outcome = self._outcomes[values] = MappingProxyType(dict(zip(names, values, strict=True)))
        for check in self._protocol.final_checks:
            try:
                returned = check(outcome)
            except AssertionError as error:
                site, message = failed_assertion(error)
                self._witness(site, _Witness(depth, state, None, message))
            except (Exception, SystemExit) as error:
                raise located(error, definition(check)) from None
            else:
                if returned is not None:
                    raise InputError("a final check must assert, not return a value", definition(check).location())

    def _witness(self, site: CodePosition | None, witness: _Witness) -> None:
        if site not in self._witnesses or witness.depth < self._witnesses[site].depth:
            self._witnesses[site] = witness

    def _violation(self, site: CodePosition | None, witness: _Witness) -> Violation:
        trace = explain(self._system, self._search.history(witness.state), witness.state, witness.thread)
        names = self._system.names
        if site is None:
            waits = {name: spinning(node) for name, node in zip(names, witness.state.threads, strict=True)}
            stuck = {name: wait.site for name, wait in waits.items() if wait}
            message = f"{', '.join(stuck)} {'waits' if len(stuck) == 1 else 'wait'} for ever"
            return Violation("deadlock", message, tuple(dict.fromkeys(stuck.values())), trace)
        last = TraceLine(
            "at end" if witness.thread is None else names[witness.thread], site, f"fails: {witness.message}"
        )
        return Violation("assertion", witness.message, (site,), trace._replace(lines=(*trace.lines, last)))
