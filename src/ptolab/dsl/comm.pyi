# Generated from the op table by `python -m ptolab.dsl.stubs`.
# fmt: off
# ruff: noqa

from collections.abc import Sequence

from ptolab.dsl.choices import Choice
from ptolab.dsl.pointers import Pointer
from ptolab.dsl.scalars import DType, Number, Scalar
from ptolab.dsl.tensors import Tensor, load_tile, store_tile
from ptolab.dsl.tiles import Tile
from ptolab.dsl.trace import Handle, Traced

def broadcast(src: Tensor, ping: Tile, group: Tensor | Sequence[Tensor], *, pong: Tile | None = None, root: int | None = None) -> None:
    """`pto.comm.tbroadcast`: reads src; writes group; may overwrite ping, pong."""

def build_async_session(scratch: Tile, workspace: Traced, *, sync_id: int | None = None, block_bytes: int | None = None, comm_block_offset: int | None = None, queue_num: int | None = None, channel_group_idx: int | None = None) -> Handle:
    """`pto.comm.build_async_session`."""

def gather(dst: Tensor, ping: Tile, group: Tensor | Sequence[Tensor], *, pong: Tile | None = None, root: int | None = None) -> None:
    """`pto.comm.tgather`: reads group; writes dst; may overwrite ping, pong."""

def get(dst: Tensor, src: Tensor, ping: Tile, *, pong: Tile | None = None) -> None:
    """`pto.comm.tget`: reads src; writes dst; may overwrite ping, pong."""

def get_async(dst: Tensor, src: Tensor, session: Traced) -> Handle:
    """`pto.comm.tget_async`: reads src; writes dst."""

def notify(signal: Tensor, value: Number, op: str | Choice) -> None:
    """`pto.comm.tnotify`: updates signal.

    op: atomic_add, set
    """

def put(dst: Tensor, src: Tensor, ping: Tile, *, pong: Tile | None = None, atomic_type: str | Choice | None = None) -> None:
    """`pto.comm.tput`: reads src; writes dst; may overwrite ping, pong.

    atomic_type: atomic_none, atomic_add
    """

def put_async(dst: Tensor, src: Tensor, session: Traced) -> Handle:
    """`pto.comm.tput_async`: reads src; writes dst."""

def reduce(dst: Tensor, acc: Tile, ping: Tile, group: Tensor | Sequence[Tensor], *, pong: Tile | None = None, reduce_op: str | Choice, root: int | None = None) -> None:
    """`pto.comm.treduce`: reads group; writes dst; may overwrite acc, ping, pong.

    reduce_op: sum, max, min
    """

def scatter(src: Tensor, ping: Tile, group: Tensor | Sequence[Tensor], *, pong: Tile | None = None, root: int | None = None) -> None:
    """`pto.comm.tscatter`: reads src; writes group; may overwrite ping, pong."""

def test(signal: Tensor, value: Number, cmp: str | Choice) -> Scalar:
    """`pto.comm.ttest`: reads signal.

    cmp: eq, ne, gt, ge, lt, le
    """

def test_async_event(event: Traced, session: Traced) -> Scalar:
    """`pto.comm.test_async_event`."""

def wait(signal: Tensor, value: Number, cmp: str | Choice) -> None:
    """`pto.comm.twait`: reads signal.

    cmp: eq, ne, gt, ge, lt, le
    """

def wait_async_event(event: Traced, session: Traced) -> Scalar:
    """`pto.comm.wait_async_event`."""
