"""Two shortcuts to a quick start. This file is the only one that leans on Numba's compiler.

Fragments. Numba optimises each jitted function and turns it into machine code, then does both
again inside every caller. With kernels some eight calls deep, that was two thirds of the first
run's time. A fragment stays LLVM IR until it is optimised, once, as part of its kernel.

The cache. Numba sets up its whole compiler before it loads any cached code, which takes longer
than importing it. Kernels without reference counting need none of that.
"""

from __future__ import annotations

import hashlib
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba import config, types
from numba.core import compiler, serialize
from numba.core.caching import NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from jtree_kernels.runtime.forks import at_fork

# Under bounds checking pointers are views, which only functions that count references may return.
COUNTS_REFERENCES = bool(config.BOUNDSCHECK)

# A child would inherit the compiler in mid-step, and locked, so a fork waits for it.
at_fork(
    before=global_compiler_lock.acquire,
    after_in_parent=global_compiler_lock.release,
    after_in_child=global_compiler_lock.release,
)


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


class _KernelCache(NullCache):
    """A file per kernel and signature, in a folder whose name vouches for the sources."""

    def __init__(self, function: Callable[..., Any], folder: Path) -> None:
        self._name, self._folder = f"{function.__module__}.{function.__qualname__}", folder

    def _file(self, signature: Any, codegen: Any) -> Path:
        variety = repr((signature, codegen.magic_tuple(), numba.__version__, sys.version))
        return self._folder / f"{self._name}-{hashlib.sha256(variety.encode()).hexdigest()[:16]}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            content = self._file(signature, context.codegen()).read_bytes()
        except OSError:
            return None
        if hashlib.sha256(content[32:]).digest() != content[:32]:  # emptied or half written
            return None
        if COUNTS_REFERENCES:
            context.refresh()
        return compiler.CompileResult._rebuild(context, *pickle.loads(content[32:]))

    def save_overload(self, signature: Any, result: Any) -> None:
        content = serialize.dumps(result._reduce())
        with suppress(OSError):  # a full or read-only disk costs a later compilation, not this fit
            self._folder.mkdir(parents=True, exist_ok=True)
            file = self._file(signature, result.codegen)
            file.write_bytes(hashlib.sha256(content).digest() + content)


def enable_caching(kernel: Any, folder: Path) -> None:
    kernel._cache = _KernelCache(kernel.py_func, folder)
