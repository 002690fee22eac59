"""Kernels as pieces of the entries that call them.

numba's `register_jitable` optimises each function, with all that it calls, and makes machine code
that nothing runs. It does so again for each set of a caller's options, which doubles a compile.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin


class _Piece(JITCodeLibrary):  # type: ignore[misc]
    """One function's LLVM code, which its entries will optimise."""

    def finalize(self) -> None:
        self._finalized = True

    def with_callees(self) -> list[Any]:
        """Callers link what this returns, so the direct callees have brought all the others."""
        return list(dict.fromkeys([self, *self._linking_libraries]))


def register(function: Callable[..., Any], options: dict[str, Any]) -> None:
    """Let compiled code call `function`, which is compiled once for each list of argument types."""

    @functools.cache
    def compiled(arguments: tuple[Any, ...]) -> Any:
        contexts = cpu_target.typing_context, cpu_target.target_context
        flags = cpu_target.options.parse_as_flags(compiler.Flags(), options | {"nopython": True})
        flags.no_compile = flags.no_cpython_wrapper = True
        piece = _Piece(cpu_target.target_context.codegen(), function.__name__)
        return compiler.compile_extra(*contexts, function, arguments, None, flags, {}, piece)

    class _Typing(AbstractTemplate):  # type: ignore[misc]
        key = staticmethod(function)

        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            assert not keywords
            return compiled(tuple(map(types.unliteral, arguments))).signature

    infer_global(function, types.Function(_Typing))

    @lower_builtin(function, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
    def _call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = compiled(signature.args)
        context.add_linking_libs(result.library.with_callees())
        return context.call_internal(builder, result.fndesc, signature, arguments)
