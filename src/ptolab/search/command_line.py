"""Spells a call of `check` as its user would type it."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from numbers import Real
from typing import Any

from ptolab.driver.options import Options
from ptolab.driver.runnable import Runnable
from ptolab.inputs.parameters import plain_name


def command_for(program: Runnable, args: Sequence[Any], options: Options) -> str:
    """Arrays are left out: the caller knows where its own are, and `assume` describes those that were made up."""
    pairs = zip(program.parameters(options), args, strict=False)
    scalars = {plain_name(p.name): arg for p, arg in pairs if isinstance(arg, Real | list) and not p.is_array}
    entry = [options.entry] if isinstance(options.entry, str) else list(options.entry or ())
    if not program.has_path:
        keywords = {
            "blocks": options.blocks,
            "devices": options.devices,
            "strict": options.strict,
            "seed": options.seed,
        }
        changed = {
            name: value
            for name, value in keywords.items()
            if value != Options._field_defaults[name] or name == "blocks"
        }
        stated = {"assume": list(options.assume)} if options.assume else {}
        name = next(
            function.symbol for function, _ in program.modules()[0].functions() if function.symbol in entry or not entry
        )
        return f"{name}.check({', '.join(f'{key}={value!r}' for key, value in (scalars | changed | stated).items())})"
    words = ["ptolab", "check", program.path]
    for name, value in scalars.items():
        words += ["--arg", f"{name}={','.join(map(str, value)) if isinstance(value, list) else value}"]
    words += (word for text in options.assume for word in ("--assume", text))
    words += (word for name in entry for word in ("--entry", name))
    if program.has_blocks:
        words += ["--blocks", str(options.blocks), "--pto-arch", program.target.name]
        words += ["--devices", str(options.devices)] if options.devices > 1 else []
        words += ["--enable-insert-sync"] if options.insert_sync else []
    words += ["--cores", options.cores] if options.cores else []
    words += ["--strict"] if options.strict else []
    words += ["--seed", str(options.seed)] if options.seed else []
    return shlex.join(words)
