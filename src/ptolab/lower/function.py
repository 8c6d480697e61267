"""Lowers the library ops of one function, for one kind of core."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from ptolab import ir
from ptolab.diagnostics import InputError
from ptolab.ir import Block, Enum, Function, Inst
from ptolab.ir.control import TERMINATORS
from ptolab.lower import comm, conv, dump, sdma, syncall, urma
from ptolab.lower.builder import CannotLower, InstBuilder
from ptolab.lower.fifo import FifoEnd
from ptolab.lower.inner_sync import with_inner_sync
from ptolab.lower.ops import ALL_OPS
from ptolab.ops import OPS, OpView
from ptolab.ops.comm import SDMA_SESSION
from ptolab.ops.conv import has_conv_tile
from ptolab.ops.functions import core_of, is_working
from ptolab.ops.rings import Ring
from ptolab.target import CoreKind, Target

FindRings = Callable[[], Mapping[Inst, Ring]]  # called only if the function has a fifo; it may raise InputError


class Expansion(NamedTuple):
    """The ops that run on behalf of one op of the user's. A finding about any of them is shown at `site`."""

    site: Inst
    insts: list[Inst]


class Lowered(NamedTuple):
    """What lowering changes in a function. The function itself stays as it is."""

    prologue: list[Inst]
    expansions: dict[Inst, list[Inst]]  # these run in place of an op, and define its results
    closings: dict[Block, list[Expansion]]  # these run at the end of a block, before its terminator


def _fence(b: InstBuilder, inst: Inst) -> None:
    b.barrier()
    b.dsb()


def _close_fifo(end: FifoEnd, b: InstBuilder, inst: Inst) -> None:
    end.close(b)


_LOWERINGS: dict[str, Callable[[InstBuilder, Inst], None]] = {
    "transfer": comm.staged_copy,
    "collective": comm.staged_copy,
    "notify": comm.notify,
    "syncall": syncall.syncall,
    "fence": _fence,
    "tdump": dump.dump,
    "async_transfer": sdma.copy,
    "await_transfer": sdma.wait,
    "urma_session": urma.session,
    "urma_transfer": urma.transfer,
}
_FIFO_LOWERINGS: dict[str, Callable[[FifoEnd, InstBuilder, Inst], None]] = {
    "alloc_entry": FifoEnd.alloc_entry,
    "push": FifoEnd.push,
    "pop": FifoEnd.pop,
    "free": FifoEnd.free,
    "set_quant": FifoEnd.set_quant,
    "close_fifo": _close_fifo,
}


def lower_function(function: Function, kind: CoreKind, target: Target, rings: FindRings, auto_sync: bool) -> Lowered:
    """With `auto_sync`, the function is left to ptoas's sync insertion."""
    return _Lowering(function, kind, target, rings, auto_sync).result


def _is_single_op(function: Function) -> bool:
    """ptoas's sync insertion passes over such a function, and so adds no last barrier (`PTOInsertSync.cpp`)."""
    steps = [inst for inst in function.body.insts if is_working(inst) or inst.regions or inst.name == "func.call"]
    return len(steps) == 1 and not steps[0].regions and len(function.regions[0]) == 1


class _Lowering:
    def __init__(self, function: Function, kind: CoreKind, target: Target, rings: FindRings, auto_sync: bool) -> None:
        self._kind = kind
        self._target = target
        self._rings = rings
        self._auto_sync = auto_sync
        self._is_cpp = function.source.is_cpp  # then nothing that ptoas adds to a function applies
        self._ops = {OPS[name] for name in {inst.name for inst in function.walk()} if name in OPS}
        self._ends_drained = auto_sync and any(op.pipe for op in self._ops) and not _is_single_op(function)
        self.result = Lowered([], {}, {})
        self._lowerings = dict(_LOWERINGS)
        if any(op.action in ("img2col", "set_img2col") for op in self._ops):
            b = self._builder(function)
            registers = conv.Img2colRegisters(b)
            self._lowerings |= {"img2col": registers.img2col, "set_img2col": registers.set_up}
            self.result.prologue.extend(b.insts)
        actions = {*self._lowerings, *_FIFO_LOWERINGS, "open_fifo", "move", "handle"}
        self._may_expand = {op.name for op in self._ops if op.inner_sync or op.action in actions}
        entry, *others = function.regions[0]
        ends = self._block(entry, {}, is_entry=True)
        for block in others:
            self._block(block, ends)
        if not self._is_cpp and self._idles_second_lane(function):
            b = self._builder(function)
            with b.when(b.compare(b.launch_value("pto.get_subblock_idx"), "ne", 0)):
                b.add("ptolab.exit")
            self.result.prologue.extend(b.insts)

    def _builder(self, site: Inst) -> InstBuilder:
        return InstBuilder(site, self._kind, self._target)

    def _block(self, block: Block, outer: dict[Ring, FifoEnd], is_entry: bool = False) -> dict[Ring, FifoEnd]:
        """Gives the fifos that are open at its end. As in C++, a fifo is closed when its scope ends."""
        ends = dict(outer)
        for inst in block.insts:
            if (inst.regions or inst.name in self._may_expand) and core_of(inst) in (None, self._kind):
                for region in inst.regions:
                    for inner in region:
                        self._block(inner, ends)
                if inst.name in OPS:
                    self._op(inst, ends)
        if self._is_cpp:
            return ends
        returns = bool(block.insts) and block.insts[-1].name == "func.return"
        closing = [end for ring, end in ends.items() if returns or not (is_entry or ring in outer)]
        closings = [self._closed(end) for end in reversed(closing)]
        if returns:
            closings.append(self._function_end(block.insts[-1]))
        if closings:
            self.result.closings[block] = closings
        return ends

    def _op(self, inst: Inst, ends: dict[Ring, FifoEnd]) -> None:
        action = OPS[inst.name].action
        self._inner_sync(inst)
        lowering = self._lowerings.get(action)
        if action == "move" and has_conv_tile(inst):
            lowering = conv.extract_weights
        elif inst.name == SDMA_SESSION:
            lowering = sdma.session
        if action != "open_fifo" and lowering is None and action not in _FIFO_LOWERINGS:
            return
        b = self._builder(inst)
        try:
            if lowering:
                lowering(b, inst)
            elif action == "open_fifo":
                ends[self._ring(inst)] = FifoEnd(b, self._ring(inst))
            elif end := ends.get(self._ring(inst)):
                _FIFO_LOWERINGS[action](end, b, inst)
            else:
                raise CannotLower(f"the pipe of {inst.name} was not initialized on this core")
        except CannotLower as error:
            b = self._builder(inst)
            b.halt(error.kind, str(error))
        self.result.expansions[inst] = b.insts

    def _inner_sync(self, inst: Inst) -> None:
        """Under `auto_sync` there are no flags of the user's to clash with, and no hazards left to order."""
        op = OPS[inst.name]
        if op.inner_sync and not self._auto_sync and (sync := op.inner_sync(OpView(op, inst, self._target))):
            b = self._builder(inst)
            with_inner_sync(b, inst, sync)
            self.result.expansions[inst] = b.insts

    def _ring(self, inst: Inst) -> Ring:
        try:
            return self._rings()[inst]
        except InputError as error:
            raise CannotLower(f"{error.message} (line {error.location.line if error.location else '?'})") from None

    def _closed(self, end: FifoEnd) -> Expansion:
        b = self._builder(end.ring.init)
        end.close(b)
        return Expansion(b.site, b.insts)

    def _function_end(self, terminator: Inst) -> Expansion:
        """What ptoas adds before a return: it drains the pipes, and writes scalar stores back to memory."""
        b = self._builder(terminator)
        stores = any(op.action == "store" for op in self._ops)
        if stores or self._ends_drained:
            b.barrier()
        if stores:
            b.add("pto.cmo.cacheinvalid", space=Enum("gm"))
            b.dsb()
        return Expansion(terminator, b.insts)

    def _idles_second_lane(self, function: Function) -> bool:
        """On A5 only lane 0 takes part in a fifo that is not split, and ptoas keeps lane 1 out of the function."""
        if not self._target.is_a5 or self._kind != "vector" or function.signature.outputs:
            return False
        if OPS["pto.get_subblock_idx"] in self._ops:
            return False
        try:
            opens = (inst for inst in function.walk() if inst.name in OPS and OPS[inst.name].action == "open_fifo")
            return any(self._ring(inst).nosplit for inst in opens)
        except CannotLower:
            return False


def lowered_text(function: Function, lowered: Lowered) -> str:
    """The function as the machine runs it."""

    def lowered_insts(block: Block) -> Iterator[Inst]:
        if block is function.body:
            yield from lowered.prologue
        closings = [inst for closing in lowered.closings.get(block, ()) for inst in closing.insts]
        for inst in block.insts:
            if inst.name in TERMINATORS:
                yield from closings
                closings = []
            yield from lowered.expansions.get(inst, [rebuilt(inst)])
        yield from closings

    def rebuilt(inst: Inst) -> Inst:
        copy = type(inst)(inst.name, inst.operands, inst.roles, inst.attrs)
        copy.results, copy.targets = inst.results, inst.targets
        copy.regions = [[Block(old.args, lowered_insts(old), old.label) for old in region] for region in inst.regions]
        return copy

    return ir.to_text(rebuilt(function), {name: op.syntax for name, op in ALL_OPS.items()})
