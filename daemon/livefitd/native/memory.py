"""Structs and raw memory for kernels.

A struct is passed as one pointer, which keeps calls cheap and compilation short. Memory is known
by its address, a plain integer that can be stored in other structs. Python keeps its own arrays
alive while a kernel uses their addresses.
"""

import ctypes
import functools
import inspect
import math
import mmap
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast, get_args

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from livefit.values.floats import Floats, Ints
from livefitd.native.jit import kernel

T = TypeVar("T")

WORD = 8
_MAPPED_BYTES = 8 << 20
"""Zeroing a bytearray of this size holds the GIL for milliseconds. Mapped pages come zeroed."""
_DTYPES = {int: np.int64, float: np.float64, bool: np.bool_, Floats: np.float64, Ints: np.int64}


@functools.cache
def dtype_of(struct: type) -> np.dtype[np.void]:
    """The C layout of a class of annotations. An array is `Annotated[Floats, shape]`."""
    fields: list[Any] = []
    for name, annotation in inspect.get_annotations(struct).items():
        kind, *shape = get_args(annotation) or [annotation]
        fields.append((name, _DTYPES[kind], *shape))
    return np.dtype(fields, align=True)


def _pointer_to(target: Any) -> Any:
    @intrinsic  # type: ignore[untyped-decorator]
    def at(context: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(target))

        return target(types.int64), generate

    return at


def struct_at(struct: Callable[..., T]) -> Callable[[int], T]:
    """The kernel that sees an address as this struct."""
    return cast(Callable[[int], T], _pointer_to(numba.from_dtype(dtype_of(struct))))


floats_at: Callable[[int], Floats] = _pointer_to(types.CPointer(types.float64))
ints_at: Callable[[int], Ints] = _pointer_to(types.CPointer(types.int64))
bytes_at: Callable[[int], NDArray[np.uint8]] = _pointer_to(types.CPointer(types.uint8))


@intrinsic  # type: ignore[untyped-decorator]
def address_of(context: Any, value: Any) -> Any:
    """The address of a struct, or of an array's first element."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        is_array = isinstance(value, types.Array)
        pointer = context.make_array(value)(context, builder, args[0]).data if is_array else args[0]
        return builder.ptrtoint(pointer, ir.IntType(64))

    return types.int64(value), generate


@intrinsic  # type: ignore[untyped-decorator]
def copy_bytes(context: Any, target: Any, source: Any, size: Any) -> Any:
    """The ranges may overlap."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target, source = (builder.inttoptr(arg, cgutils.voidptr_t) for arg in args[:2])
        cgutils.raw_memmove(builder, target, source, args[2], 1)

    return types.void(types.int64, types.int64, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(context: Any, address: Any) -> Any:
    """Start loading memory that is about to be used. Any address is safe."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for_writing, to_keep, data = (ir.IntType(32)(value) for value in (1, 3, 1))
        arguments = [builder.inttoptr(args[0], cgutils.voidptr_t), for_writing, to_keep, data]
        kind = ir.FunctionType(ir.VoidType(), [each.type for each in arguments])
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), arguments
        )

    return types.void(types.int64), generate


_realloc = types.ExternalFunction("PyMem_RawRealloc", types.int64(types.int64, types.int64))
release = types.ExternalFunction("PyMem_RawFree", types.void(types.int64))


@kernel
def resize(address: int, size: int) -> int:
    """Memory of `size` bytes that starts with what was at `address`, which may be 0."""
    moved: int = _realloc(address, size)
    if moved == 0:
        raise MemoryError
    return moved


@kernel
def zero_words(address: int, count: int) -> None:
    words = ints_at(address)
    for at in range(count):
        words[at] = 0


class Allocation(NamedTuple):
    """Zeroed structs or numbers that Python owns and kernels reach by address."""

    array: NDArray[Any]
    address: int


def allocate(dtype: Any, shape: int | tuple[int, ...] = 1, *, aligned: bool = False) -> Allocation:
    """`aligned` starts it on a cache line, so that no vector load straddles two."""
    size = np.dtype(dtype).itemsize * (shape if isinstance(shape, int) else math.prod(shape))
    size = size + 64 * aligned or 1
    # Unlike numpy's own memory, a bytearray is guarded under PYTHONMALLOC=debug.
    memory = bytearray(size) if size < _MAPPED_BYTES else mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    offset = -address % 64 * aligned
    return Allocation(np.ndarray(shape, dtype, memory, offset), address + offset)


def packed(value: tuple[Any, ...]) -> Allocation:
    """A named tuple as the struct that its annotations describe."""
    allocation = allocate(dtype_of(type(value)))
    allocation.array[0] = value
    return allocation
