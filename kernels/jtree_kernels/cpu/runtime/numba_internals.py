"""Two shortcuts to a quick start. This file is the only one that leans on Numba's compiler.

Fragments. Numba optimises each jitted function and turns it into machine code, then does both
again inside every caller. With kernels some eight calls deep, that was two thirds of the first
run's time. A fragment stays LLVM IR until it is optimised, once, as part of its kernel.

The cache. Numba sets up its whole compiler before it loads any cached code, which takes longer
than importing it. Kernels without reference counting need none of that.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import config, types
from numba.core import compiler
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

# Under bounds checking pointers are views, which only functions that count references may return.
COUNTS_REFERENCES = bool(config.BOUNDSCHECK)


class _Fragment(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def define_fragment(
    name: Callable[..., Any], choose_body: Callable[[Any], Callable[..., Any]], inline: bool
) -> None:
    """Let kernels call `name`. `choose_body` picks the code from the arguments' types."""
    compiled: dict[tuple[Any, ...], Any] = {}

    def compile_for(arguments: tuple[Any, ...]) -> Any:
        if arguments not in compiled:
            flags = compiler.Flags()
            flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
            flags.error_model, flags.nrt, flags.forceinline = "numpy", COUNTS_REFERENCES, inline
            typing, target = cpu_target.typing_context, cpu_target.target_context
            library = _Fragment(target.codegen(), name.__name__)
            compiled[arguments] = compiler.compile_extra(
                typing, target, choose_body(arguments), arguments, None, flags, {}, library
            )
        return compiled[arguments]

    class Typing(AbstractTemplate):
        key = name

        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            return compile_for(tuple(map(types.unliteral, arguments))).signature

    infer_global(name, types.Function(Typing))

    @lower_builtin(name, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = compile_for(signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, values)


class _KernelCache(FunctionCache):
    def _use_file_of(self, signature: Any, codegen: Any) -> None:
        """In one shared index, processes that compile at once could swap signatures' code."""
        variety = hashlib.sha256(repr((signature, codegen.magic_tuple())).encode()).hexdigest()
        name = f"{self._impl.filename_base}-{variety[:16]}"
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = IndexDataCacheFile(self._cache_path, name, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        self._use_file_of(signature, context.codegen())
        if COUNTS_REFERENCES:
            return super().load_overload(signature, context)
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        self._use_file_of(signature, result.codegen)
        with suppress(OSError):  # a full disk costs a later compilation, not this fit
            super().save_overload(signature, result)


def enable_caching(kernel: Any) -> None:
    kernel._cache = _KernelCache(kernel.py_func)
