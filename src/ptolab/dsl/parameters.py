"""What each parameter of a kernel is: from its annotation, or else from the argument."""

from __future__ import annotations

from numbers import Integral, Real
from typing import Any, NamedTuple, TypeVar

from ptolab.dsl import scalars
from ptolab.dsl.peers import CommContext
from ptolab.dsl.places import misuse
from ptolab.dsl.pointers import Pointer
from ptolab.dsl.scalars import DTYPES, DType, Scalar, as_value, scalar_of
from ptolab.dsl.tensors import Tensor, TensorType, make_tensor_view
from ptolab.dsl.trace import Traced, describe
from ptolab.ir import Value
from ptolab.ir import types as t

Item = TypeVar("Item")

_PYTHON_TYPES: dict[object, DType] = {bool: scalars.i1, int: scalars.i64, float: scalars.f32}


def const_expr(value: Item) -> Item:
    """As an annotation, marks a parameter that is a plain Python value; the kernel is traced once for each."""
    if isinstance(value, Traced):
        raise misuse(f"const_expr needs a value that is known while the kernel is traced, not {describe(value)}")
    return value


class Constant(NamedTuple):
    value: Any
    spelling: str  # keeps 1, 1.0 and True apart


Kind = t.Pointer | TensorType | Constant | type[Scalar] | type[CommContext]


def first_of(argument: Any) -> Any:
    """One rank's array or number, out of whatever form the argument has."""
    from ptolab.inputs.arguments import Window, numpy_view

    items = argument.arrays if isinstance(argument, Window) else argument
    return numpy_view(items[0] if isinstance(items, list | tuple) and items else items)


def _element(name: str, array: Any) -> t.Scalar:
    from ptolab.numerics.formats import dtype_of

    for dtype in DTYPES.values():
        if dtype not in (scalars.index, scalars.i1) and dtype_of(dtype.element.name) == array.dtype:
            return dtype.element
    raise misuse(f"`{name}` holds {array.dtype}, which a kernel cannot take; convert it, as with .astype(np.float32)")


def _inferred(name: str, argument: Any) -> Kind:
    from ptolab.inputs.arguments import COMM_CONTEXT

    if isinstance(argument, Traced):
        if isinstance(argument, Tensor):
            return TensorType(argument.dtype.element, tuple(map(int, argument.shape)))
        if not isinstance(argument, Pointer | Scalar):
            raise misuse(f"`{name}` is {describe(argument)}, which cannot be passed to another kind of core")
        return argument.type if type(argument) is Pointer else type(argument)  # type: ignore[return-value]
    item = first_of(argument)
    if item is COMM_CONTEXT:
        return CommContext
    if getattr(item, "ndim", 0):
        if 0 in item.shape:
            raise misuse(f"`{name}` is empty")
        return TensorType(_element(name, item), tuple(item.shape))
    if not isinstance(item, Real):
        raise misuse(
            f"`{name}` takes a NumPy array, a CPU torch tensor or a number, not {describe(argument)}; "
            "for a plain Python value, annotate it with pto.const_expr"
        )
    return _PYTHON_TYPES[bool if isinstance(item, bool) else int if isinstance(item, Integral) else float]


def declared(annotation: object) -> Kind | None:
    """What an annotation fixes; None if it leaves something to the argument."""
    if isinstance(annotation, TensorType):
        return annotation if annotation.shape else None
    if isinstance(annotation, t.Pointer) or annotation is CommContext or annotation in DTYPES.values():
        return annotation  # type: ignore[return-value]
    return _PYTHON_TYPES.get(annotation) if isinstance(annotation, type) else None


def kind_of(name: str, annotation: object, argument: Any) -> Kind:
    """`argument` is None if it was left out."""
    if annotation is const_expr:
        try:
            hash(const_expr(argument))
        except TypeError:
            raise misuse(
                f"`{name}` is a constant, so it must be hashable; pass a tuple, not {describe(argument)}"
            ) from None
        return Constant(argument, repr(argument))
    kind = declared(annotation)
    if argument is None:
        if kind is None:
            raise misuse(
                f"`{name}` takes its type from its argument, and there is none; "
                f"pass an example, or annotate it, as in `{name}: pto.Tensor[pto.f32, 64, 64]`"
            )
        return kind
    if not isinstance(annotation, TensorType):
        kind = kind or _inferred(name, argument)
        return t.Pointer(kind.element) if annotation is Pointer and isinstance(kind, TensorType) else kind
    shape = tuple(getattr(argument if isinstance(argument, Traced) else first_of(argument), "shape", ()))
    if not shape:
        raise misuse(f"`{name}` takes a NumPy array or a CPU torch tensor, not {describe(argument)}")
    if annotation.shape not in (None, shape):
        raise misuse(f"`{name}` must have the shape {annotation.shape}, not {shape}")
    return TensorType(annotation.element, shape)


def ir_type(kind: Kind) -> t.Type:
    if isinstance(kind, TensorType):
        return t.Pointer(kind.element)
    assert not isinstance(kind, Constant)
    return kind if isinstance(kind, t.Pointer) else kind.element if issubclass(kind, Scalar) else t.Pointer(t.I64)


def received(kind: Kind, value: Value) -> Traced:
    """What the kernel's function gets for the parameter."""
    if isinstance(kind, TensorType):
        return make_tensor_view(Pointer(value), shape=kind.shape or ())
    if isinstance(kind, t.Pointer):
        return Pointer(value)
    return CommContext(value) if kind is CommContext else scalar_of(value)


def passed(name: str, kind: Kind, argument: object) -> Value:
    """The operand with which one kernel calls another."""
    type = ir_type(kind)
    if isinstance(type, t.Scalar):
        return as_value(argument, type)
    if isinstance(argument, Tensor):
        argument = (argument.reshape(*argument.shape) if isinstance(kind, TensorType) else argument).as_ptr()
    if not isinstance(argument, Pointer) or argument.type != type:
        raise misuse(f"`{name}` takes a {type}, not {describe(argument)}")
    return argument.operand()
