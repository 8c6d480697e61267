"""Translates micro-ops. Only a module that has some imports this package."""

from __future__ import annotations

from collections.abc import Mapping

from ptolab.ir import Function
from ptolab.jit.emitter import Handler, PyEmitter
from ptolab.jit.micro import launches, scopes, state, transfers
from ptolab.jit.micro.emitter import MicroEmitter
from ptolab.jit.unit import TranslationUnit
from ptolab.target import CoreKind


def emitter_for(
    unit: TranslationUnit, function: Function, kind: CoreKind, handlers: Mapping[str, Handler]
) -> PyEmitter:
    own = {
        action: handler
        for module in (launches, scopes, state, transfers)
        for action, handler in module.HANDLERS.items()
    }
    return MicroEmitter(unit, function, kind, {**handlers, **own})
