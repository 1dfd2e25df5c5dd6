"""Shortcuts through Numba's compiler. `numba_public` does without them.

Fragments. Numba optimises each jitted function and turns it into machine code, then does both
again inside every caller. With kernels some eight calls deep, that is two thirds of the first
run's time. A fragment stays LLVM IR until it is linked and optimised, once, as part of its kernel.

The cache. Numba sets up its whole compiler before it loads any cached code, which takes longer
than importing it. Kernels without reference counting need none of that.
"""

from __future__ import annotations

import hashlib
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any

import numba
from llvmlite import binding
from numba import types
from numba.core import compiler, serialize, typed_passes
from numba.core.caching import NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from jtree_kernels.runtime.forks import hold_across_forks
from jtree_kernels.runtime.numba_lowering import STAYING_APART, LeanLowering, call

hold_across_forks(global_compiler_lock)


class _Typing:
    """Numba's typing context, which would try every overload anew for each `a + b`."""

    def __getattr__(self, name: str) -> Any:
        return getattr(cpu_target.typing_context, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        if keywords:
            return cpu_target.typing_context.resolve_function_type(function, arguments, keywords)
        return _signature_of(function, tuple(arguments))


@cache
def _signature_of(function: Any, arguments: tuple[Any, ...]) -> Any:
    return cpu_target.typing_context.resolve_function_type(function, arguments, {})


class _Compiler(compiler.CompilerBase):
    """Numba's own, less the slow passes that would find nothing to do."""

    def define_pipelines(self) -> list[Any]:
        if self.state.library is None:
            codegen = self.state.targetctx.codegen()
            self.state.library = _Kernel(codegen, self.state.func_id.func_qualname)
            self.state.library.enable_object_caching()
        self.state.typingctx = _Typing()
        # For expressions on whole arrays, `with` blocks, and overloads that ask to be inlined.
        idle = {"nopython_rewrites", "with_lifting", "inline_overloads"}
        if CodeType not in map(type, self.state.func_id.code.co_consts):
            idle.add("inline_closure_likes")
        if not self.state.flags.nrt:
            idle.add("ir_legalization")  # which deletes each variable after its last use
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [step for step in pipeline.passes if step[0].name() not in idle]
        if not self.state.flags.nrt:
            lean = {typed_passes.NativeLowering: LeanLowering}
            pipeline.passes = [(lean.get(step, step), text) for step, text in pipeline.passes]
        pipeline.finalize()
        return [pipeline]


class _Kernel(JITCodeLibrary):
    def add_ir_module(self, module: Any) -> None:
        """The wrapper that Python calls is long and only unboxes, so it is not optimised."""
        for function in module.functions:
            if function.name.startswith("_ZN7cpython"):
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        """The passes over the whole module do this again."""
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """Numba would first make another round, to prune the counting of references."""
        if numba.version_info.short < (0, 62):  # whose passes have another interface
            return super()._optimize_final_module()
        for function in self._final_module.functions:  # so that LLVM may drop unused arguments
            if function.linkage == binding.Linkage.linkonce_odr:
                function.linkage = binding.Linkage.internal
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _Fragment(_Kernel):
    def finalize(self) -> None:
        self._finalized = True

    def with_callees(self) -> list[Any]:
        """Each after one of its callers, since the linker drops what nothing has asked for."""
        return [self, *dict.fromkeys(self._linking_libraries)]


def define_fragment(
    name: Callable[..., Any],
    choose_body: Callable[[Any], Callable[..., Any]],
    options: dict[str, Any],
    stays_apart: bool = False,
) -> None:
    """Let kernels call `name`. `choose_body` picks the code from the arguments' types."""
    compiled: dict[tuple[Any, ...], Any] = {}
    if stays_apart:
        STAYING_APART.add(name)

    def compile_for(arguments: tuple[Any, ...]) -> Any:
        if arguments not in compiled:
            flags = compiler.Flags()
            flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
            for option, value in options.items():
                setattr(flags, option.lstrip("_"), value)
            typing, target = cpu_target.typing_context, cpu_target.target_context
            library, body = _Fragment(target.codegen(), name.__name__), choose_body(arguments)
            compiled[arguments] = compiler.compile_extra(
                typing, target, body, arguments, None, flags, {}, library, _Compiler
            )
        return compiled[arguments]

    class Typing(AbstractTemplate):
        key = name

        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            return compile_for(tuple(map(types.unliteral, arguments))).signature

    infer_global(name, types.Function(Typing))

    @lower_builtin(name, types.VarArg(types.Any))
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = compile_for(signature.args)
        context.add_linking_libs(result.library.with_callees())
        if options["_nrt"]:
            return context.call_internal(builder, result.fndesc, signature, values)
        return call(context, builder, result.fndesc, values)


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
        if numba.config.BOUNDSCHECK:  # then kernels count references
            context.refresh()
        bitcode, parts = pickle.loads(content[32:])
        result = compiler.CompileResult._rebuild(context, *parts)
        result.library._get_module_for_linking = lambda: binding.parse_bitcode(bitcode)
        return result

    def save_overload(self, signature: Any, result: Any) -> None:
        (name, kind, (machine_code, bitcode)), *parts = result._reduce()
        # Numba reads all the IR of a cached kernel, only to learn the names that it defines.
        names = result.fndesc.llvm_func_name, result.fndesc.llvm_cpython_wrapper_name
        stubs = binding.parse_assembly("".join(f'define void @"{n}"() {{ret void}}' for n in names))
        library = name, kind, (machine_code, stubs.as_bitcode())
        content = serialize.dumps((bitcode, (library, *parts)))
        with suppress(OSError):  # a full or read-only disk costs a later compilation, not this fit
            self._folder.mkdir(parents=True, exist_ok=True)
            file = self._file(signature, result.codegen)
            file.write_bytes(hashlib.sha256(content).digest() + content)


def define_kernel(
    function: Callable[..., Any], options: dict[str, Any], folder: Path | None
) -> Callable[..., Any]:
    kernel = numba.njit(pipeline_class=_Compiler, no_cfunc_wrapper=True, **options)(function)
    if folder:
        kernel._cache = _KernelCache(function, folder)
    return kernel
