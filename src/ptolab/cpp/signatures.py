"""Which row of the op table a call of the library means, and which role each argument has.

A row's C++ template, read backwards, gives its signature. Only the calls that no template shows are listed here.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from ptolab.ir import types as t
from ptolab.ops import TILE_LEVEL, Op

# A `$role` is an operand, an `@name` an attribute that is given as a number or a bool, and `_` an argument that is
# ignored. A value of an enumeration finds its attribute by its type, so it is not written. `$role=0` has a default, and
# `$role:i32` is a scalar of that type; other scalars have the type of the elements of the op's first source.
_MOVE = "$dst, $src, $fp, $pre_quant:ui64"

_LISTED = {
    "tstore": [f"TSTORE({_MOVE})", "TSTORE_FP($dst, $src, $fp)"],
    "tmov": [f"TMOV<@grpAxis>({_MOVE})", "TMOV_FP($dst, $src, $fp)"],
    **{
        name.lower(): [
            f"{name}($dst, $src, $fp, $row:ui16=0, $col:ui16=0)",
            f"{name}($dst, $src, $pre_quant:ui64, $row:ui16, $col:ui16)",
            f"{name}_FP($dst, $src, $fp, $row:ui16, $col:ui16)",
        ]
        for name in ("TEXTRACT", "TINSERT")
    },
    "tmatmul.acc": ["TMATMUL_ACC($dst, $acc, $lhs, $rhs)", "TMATMUL_ACC($dst, $lhs, $rhs)"],
    "mscatter": ["MSCATTER($mem, $src, $idx)"],
    "tprint": ["TPRINT($src, $tmp)"],
    "tgetval": ["GetValue($src, $offset)"],
    "tsetval": ["SetValue($dst, $offset, $value)"],
    "tfillpad": ["TFILLPAD($dst, $src)", "TFILLPAD_EXPAND($dst, $src)"],
    "tci": ["TCI<@descending>($dst, $start, $tmp)"],
    "ttri": ["TTRI<@upperOrLower>($dst, $diagonal:i32)"],
    "trandom": ["TRANDOM<@rounds>($dst, $key0, $key1, $counter0, $counter1, $counter2, $counter3)"],
    "tcolsum": ["TCOLSUM($dst, $src, $tmp, @isBinary)"],
    "thistogram": ["THISTOGRAM($dst, $src, $idx)"],
    "tcvt": ["TCVT<_>($dst, $src, $tmp)"],
    "tgather": ["TGATHER($dst, $src, $indices, $tmp)"],
    "tscatter": ["TSCATTER($dst, $src, $indices)"],
    "tmrgsort": ["TMRGSORT($dst, $srcs, $block_len)", "TMRGSORT<@exhausted>($dst, $tmp, $srcs)"],
    "tdeinterleave": ["TDEINTERLEAVE($dst1, $dst, $src1, $src0)"],
    "tquant": ["TQUANT($dst, $src, $scale, $offset)", "TQUANT($dst, $src, $scale, $tmp, $offset)"],
    "tquant.mx": ["TQUANT<@grpAxis, @interleave>($dst, $src, $exp, $max, $scaling, $exp_zz)"],
    "tadddeqrelu": ["TADDDEQRELU($dst, $src0, $src1, $scale:f32, $tmp)"],
    "timg2col": ["TIMG2COL($dst, $src, $pos_m:ui16, $pos_k:ui16)"],
    "set_fmatrix": ["SETFMATRIX($src)"],
    **{name.lower(): [f"{name}($src)"] for name in ("SET_IMG2COL_RPT", "SET_IMG2COL_PADDING")},
    "syncall": ["SYNCALL($workspace, $cores)"],
    "comm.tbroadcast": ["comm::TBROADCAST($group, @root, $src, $ping, $pong)"],
    "comm.tscatter": ["comm::TSCATTER($group, @root, $src, $ping, $pong)"],
    "comm.tgather": ["comm::TGATHER($group, @root, $dst, $ping, $pong)"],
    "comm.treduce": ["comm::TREDUCE($group, @root, $dst, $acc, $ping, $pong)"],
    "comm.wait_async_event": ["AsyncEvent::Wait($event, $session)"],
    "comm.test_async_event": ["AsyncEvent::Test($event, $session)"],
    # Older names of tfillpad, and ops that the library does not have
    **{name: [] for name in ("tfillpad_expand", "tfillpad_inplace", "taddrelu", "tpartsel", "trelayout")},
}
_CALL = re.compile(r"(?:pto::)?([\w:]+)(?:<(.*)>)?\((.*)\)")


class CallParameter(NamedTuple):
    sigil: str  # "$", "@" or "_"
    name: str
    default: int | None = None
    element: t.Scalar | None = None


class Overload(NamedTuple):
    op: Op
    template: tuple[CallParameter, ...]
    parameters: tuple[CallParameter, ...]

    def match(self, types: Sequence[t.Type]) -> list[CallParameter] | None:
        """The parameter that each argument is for, if the arguments fit. A tmp is the last to be left out."""
        matches = self._matches(self.parameters, types)
        return max(matches, key=lambda match: any(parameter.name == "tmp" for parameter in match), default=None)

    def _matches(self, parameters: Sequence[CallParameter], types: Sequence[t.Type]) -> Iterator[list[CallParameter]]:
        if not parameters:
            if not types:
                yield []
            return
        first = parameters[0]
        operand = self.op.by_role[first.name] if first.sigil == "$" else None
        arity = "?" if operand is None or first.default is not None else operand.arity
        if types and isinstance(types[0], operand.kinds if operand else t.Scalar):
            rest = parameters if arity == "*" else parameters[1:]
            yield from ([first, *others] for others in self._matches(rest, types[1:]))
        if arity != "1":
            yield from self._matches(parameters[1:], types)


def _parameters(op: Op, text: str) -> Iterator[CallParameter]:
    for sigil, name, element, default in re.findall(r"([$@]|\b_\b)(\w*)(?::(\w+))?(?:=(\d+))?", text):
        is_enumerated = sigil == "@" and op.attrs[name].enum not in ("", "mx_group_axis")
        if not is_enumerated and (sigil != "$" or name in op.by_role):
            yield CallParameter(sigil, name, int(default) if default else None, t.Scalar(element) if element else None)


def _calls_of(op: Op) -> Sequence[str]:
    name = op.name.partition(".")[2]
    if name in _LISTED and (op.is_in_dialect or _LISTED[name]):
        return _LISTED[name]
    if op.action in ("push", "pop") or (op.pipe is None and op.action != "async_transfer"):
        return []
    return [op.cpp if isinstance(op.cpp, str) and op.cpp and "\n" not in op.cpp else op.plain_call]


@cache
def overloads() -> dict[str, list[Overload]]:
    """By the name of the function, with `comm::` before those of that namespace."""
    found = defaultdict(list)
    for op in TILE_LEVEL.values():
        for call in _calls_of(op):
            if parts := _CALL.fullmatch(call):
                found[parts[1]].append(Overload(op, *(tuple(_parameters(op, parts[n] or "")) for n in (2, 3))))
    return dict(found)
