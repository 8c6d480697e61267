"""Wraps one vector op in a kernel that loads every tile whole, performs the op, and stores every tile whole."""

from dataclasses import dataclass, field, replace

import numpy as np
from kernel_text import report_of

import ptolab
from ptolab.numerics.formats import dtype_of, name_of

PTO_TYPES = ("f8E8M0", "hif8", "f4E2M1x2", "f4E1M2x2")
SLOT = 16384  # the bytes between tiles
A3, A5 = ("a3",), ("a5",)
VALID = {"valid": (5, 19)}
UNTOUCHED = 7  # what a destination holds beforehand


@dataclass
class Tile:
    data: np.ndarray
    valid: tuple[int, int] | None = None
    options: str = ""
    address: int | None = None
    space: str = "vec"

    @property
    def element(self):
        name = name_of(self.data.dtype)
        return f"!pto.{name}" if name in PTO_TYPES else name

    @property
    def live(self):
        """The valid region."""
        rows, cols = self.valid or self.data.shape
        return self.data[:rows, :cols]

    @property
    def type(self):
        (rows, cols), (valid_rows, valid_cols) = self.data.shape, self.live.shape
        options = f", {self.options}" if self.options else ""
        return f"!pto.tile_buf<{self.space}, {rows}x{cols}x{self.element}, valid={valid_rows}x{valid_cols}{options}>"


@dataclass
class Scalar:
    value: int | float
    type: str


def noise(element, rows, cols, low=-8, high=8, seed=0, **options):
    """Seeded data. Floats are multiples of 1/8, so that small sums and products of them are exact."""
    values = np.random.default_rng([seed, rows, cols]).integers(8 * low, 8 * high, (rows, cols)) / 8
    return Tile((values if "f" in element else np.floor(values).astype(int)).astype(dtype_of(element)), **options)


def blank(element, rows, cols, **options):
    dtype = dtype_of(element)
    data = (
        np.full((rows, cols), UNTOUCHED, np.uint8).view(dtype)
        if dtype.names
        else np.full((rows, cols), UNTOUCHED, dtype)
    )
    return Tile(data, **options)


def at(tile, address):
    return replace(tile, address=address)


def column(tile):
    return replace(tile, options="blayout=col_major")


def grid(rows, cols, element):
    return [[element(i, j) for j in range(cols)] for i in range(rows)]


def each(function, count):
    """Applies a function to the first `count` operands, element by element."""

    def expected(*operands):
        tiles = [operand for operand in operands[:count] if isinstance(operand, list)]
        return grid(
            len(tiles[0]),
            len(tiles[0][0]),
            lambda i, j: function(*(o[i][j] if isinstance(o, list) else o for o in operands[:count])),
        )

    return expected


def flat(rows):
    return [value for row in rows for value in row]


@dataclass
class Case:
    op: str
    ins: list
    outs: list
    expected: object = None  # a function of the valid regions and scalars of `ins`, giving those of `outs`
    inner: str = ""  # attributes inside `ins`
    tail: str = ""  # what follows the types inside `ins`
    after: str = ""
    archs: tuple[str, ...] = ("a3", "a5")
    tolerance: float = 0
    operands: list = field(init=False)

    def __post_init__(self):
        self.operands = [*self.ins, *self.outs]

    @property
    def name(self):
        first = next(operand for operand in self.operands if isinstance(operand, Tile))
        return f"{self.op}-{name_of(first.data.dtype)}"

    def statement(self):
        def listed(first, operands, inner="", tail=""):
            names = ", ".join(f"%x{first + index}" for index in range(len(operands)))
            comma = "," * ("maskPattern" in inner)
            return f"({names}{comma}{f' {{{inner}}}' if inner else ''} : {', '.join(o.type for o in operands)}{tail})"

        ins, outs = listed(0, self.ins, self.inner, self.tail), listed(len(self.ins), self.outs)
        return f"pto.{self.op} ins{ins} outs{outs} {f'{{{self.after}}}' if self.after else ''}"

    def text(self, arch, transfers=True, before="", module="", function=""):
        parameters, setup, loads, stores = (
            [],
            ["%zero = arith.constant 0 : index", "%one = arith.constant 1 : index"],
            [],
            [],
        )
        for n, operand in enumerate(self.operands):
            if isinstance(operand, Scalar):
                value = f"dense<{operand.value}>" if "vector" in operand.type else operand.value
                if operand.type.startswith("ui"):
                    parameters.append(f"%x{n}: {operand.type}")
                else:
                    setup.append(f"%x{n} = arith.constant {value} : {operand.type}")
                continue
            address = n * SLOT if operand.address is None else operand.address
            setup += [
                f"%at{n} = arith.constant {address} : i64",
                f"%x{n} = pto.alloc_tile addr = %at{n} : {operand.type}",
            ]
            if transfers:
                # A single row of bytes over the same memory fills and reads any layout and any element type.
                size, view = operand.data.nbytes, "!pto.tensor_view<?x?xui8>"
                row, part = f"!pto.tile_buf<vec, 1x{size}xui8>", f"!pto.partition_tensor_view<1x{size}xui8>"
                parameters.append(f"%p{n}: !pto.ptr<ui8>")
                setup += [
                    f"%n{n} = arith.constant {size} : index",
                    f"%v{n} = pto.make_tensor_view %p{n}, shape = [%one, %n{n}], strides = [%n{n}, %one] : {view}",
                    f"%g{n} = pto.partition_view %v{n}, offsets = [%zero, %zero], sizes = [%one, %n{n}]"
                    f" : {view} -> {part}",
                    f"%b{n} = pto.alloc_tile addr = %at{n} : {row}",
                ]
                loads.insert(0, f"pto.tload ins(%g{n} : {part}) outs(%b{n} : {row})\n    pto.barrier <PIPE_ALL>")
                stores.append(f"pto.tstore ins(%b{n} : {row}) outs(%g{n} : {part})")
        body = "\n    ".join([*setup, *loads, before, self.statement(), "pto.barrier <PIPE_ALL>", *stores, "return"])
        attributes = f"pto.kernel_kind = #pto.kernel_kind<vector>{function}"
        return (
            f'module attributes {{pto.target_arch = "{arch}"{module}}} {{\n'
            f"  func.func @kernel({', '.join(parameters)}) attributes {{{attributes}}} {{\n"
            f"    {body}\n  }}\n}}\n"
        )

    def run(self, arch):
        """What the tiles of `outs` hold afterwards, whole."""
        report, tiles = self.outcome(arch)
        if report.verdict == "error":
            raise ptolab.KernelError(report)
        return tiles[sum(isinstance(operand, Tile) for operand in self.ins) :]

    def outcome(self, arch, **text):
        """The report, and what every tile holds afterwards. Scratch is stored too, so the run is not checked."""
        orders = ["F" if "col_major" in getattr(operand, "options", "") else "C" for operand in self.operands]
        arguments = {
            n: np.frombuffer(operand.data.tobytes(orders[n]), np.uint8).copy()
            if isinstance(operand, Tile)
            else operand.value
            for n, operand in enumerate(self.operands)
            if isinstance(operand, Tile) or operand.type.startswith("ui")
        }
        report = report_of(ptolab.load(self.text(arch, **text)), *arguments.values(), check=False)
        return report, [
            arguments[n].view(tile.data.dtype).reshape(tile.data.shape, order=orders[n])
            for n, tile in enumerate(self.operands)
            if isinstance(tile, Tile)
        ]
