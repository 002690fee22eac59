"""A vector of doubles as a numba type, so that sums vectorise without `fastmath`.

Each lane is an independent accumulator. LLVM maps the vector onto whatever registers the machine
has. `+`, `-`, `*` and `fma` work on lanes as they do on floats, so one kernel serves both.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import ConcreteTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

LANES = 32

Lanes = Any

_INDEX = ir.IntType(32)
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_lanes = _LanesType("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _operation(signature: Any, build: Callable[..., Any]) -> Any:
    """A kernel from a function that emits LLVM instructions."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return build(builder, *args)

    typings = {
        1: lambda context, a: (signature, generate),
        2: lambda context, a, b: (signature, generate),
        3: lambda context, a, b, c: (signature, generate),
    }
    return intrinsic(typings[len(signature.args)])


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, len(order))(order))


def _spread(builder: Any, value: Any) -> Any:
    vector = ir.VectorType(value.type, LANES)(ir.Undefined)
    return _shuffle(builder, builder.insert_element(vector, value, _INDEX(0)), [0] * LANES)


def _first(builder: Any, count: Any) -> Any:
    positions = ir.VectorType(count.type, LANES)(list(range(LANES)))
    return builder.icmp_signed("<", positions, _spread(builder, count))


def _pointer(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, _VECTOR.as_pointer())


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _load_first(builder: Any, address: Any, count: Any, filler: Any) -> Any:
    arguments = _pointer(builder, address), _INDEX(1), _first(builder, count), filler
    return _call(builder, f"llvm.masked.load.v{LANES}f64.p0", _VECTOR, *arguments)


def _total(builder: Any, vector: Any) -> Any:
    while (half := vector.type.count // 2) > 0:
        halves = (_shuffle(builder, vector, list(range(at, at + half))) for at in (0, half))
        vector = builder.fadd(*halves)
    return builder.extract_element(vector, _INDEX(0))


def _store(builder: Any, address: Any, vector: Any) -> None:
    builder.store(vector, _pointer(builder, address), align=1)


spread = _operation(_lanes(types.float64), _spread)
total = _operation(types.float64(_lanes), _total)
load = _operation(_lanes(types.int64), lambda b, at: b.load(_pointer(b, at), align=1))
store = _operation(types.void(types.int64, _lanes), _store)
load_first = _operation(_lanes(types.int64, types.int64, _lanes), _load_first)
"""(address, count, filler): reads at most `count` doubles, and fills the other lanes."""
ones_first = _operation(_lanes(types.int64), lambda b, count: b.uitofp(_first(b, count), _VECTOR))
"""1 in the first `count` lanes, and 0 in the others."""


@intrinsic  # type: ignore[untyped-decorator]
def fma(context: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c with one rounding."""
    kind, suffix = (_lanes, f"v{LANES}f64") if a == _lanes else (types.float64, "f64")

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, f"llvm.fma.{suffix}", args[0].type, *args)

    return kind(kind, kind, kind), generate


@infer_global(operator.add)
@infer_global(operator.sub)
@infer_global(operator.mul)
class _Arithmetic(ConcreteTemplate):  # type: ignore[misc]
    cases = (_lanes(_lanes, _lanes),)


@infer_global(operator.neg)
class _Negation(ConcreteTemplate):  # type: ignore[misc]
    cases = (_lanes(_lanes),)


lower_builtin(operator.add, _lanes, _lanes)(lambda _, builder, __, args: builder.fadd(*args))
lower_builtin(operator.sub, _lanes, _lanes)(lambda _, builder, __, args: builder.fsub(*args))
lower_builtin(operator.mul, _lanes, _lanes)(lambda _, builder, __, args: builder.fmul(*args))
lower_builtin(operator.neg, _lanes)(lambda _, builder, __, args: builder.fneg(*args))
