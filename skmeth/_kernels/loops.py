"""Compile inner loops with numba, in as little time as their first caller can be made to wait.

A loop allocates nothing: its caller passes in the arrays to fill. So numba need not count
references to arrays, which in a loop over reads takes as long as the work, nor compile its own
versions of numpy's functions.

Left to itself, numba optimises every function and makes machine code of it, and does both again
inside each of its callers. The two libraries below do it once, for the function that Python calls.
They override private methods of numba; should those be renamed, compiling is only slower.
"""

import gc
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

F = TypeVar("F", bound=Callable[..., Any])


class _LoopLibrary(JITCodeLibrary):
    unrolls = False  # that multiplies the code, and so the time to compile it

    def _optimize_final_module(self) -> None:
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization = True
        options.loop_unrolling = self.unrolls
        builder = llvm.create_pass_builder(self.codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class _UnrolledLibrary(_LoopLibrary):
    unrolls = True


class _StepLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        """Each loop does, once this is part of it."""

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # the copy that callers will take
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"  # of which LLVM makes no machine code
        super()._finalize_final_module()


def _compiler(library: type[JITCodeLibrary]) -> type[Compiler]:
    class IntoLibrary(Compiler):
        def compile_extra(self, func: Callable[..., Any]) -> Any:
            self.state.library = library(self.state.targetctx.codegen(), func.__qualname__)
            self.state.library.enable_object_caching()
            # Compiling makes millions of objects, and to search them for cycles adds a tenth.
            was_collecting = gc.isenabled()
            gc.disable()
            try:
                return super().compile_extra(func)
            finally:
                if was_collecting:
                    gc.enable()

    return IntoLibrary


def _compile(func: F, library: type[JITCodeLibrary], **options: bool) -> Any:
    return numba.njit(
        func,
        pipeline_class=_compiler(library),
        _nrt=False,
        no_cfunc_wrapper=True,
        error_model="numpy",
        fastmath={"reassoc", "contract", "arcp", "nsz"},  # NaN and inf keep their sense
        **options,
    )


def _compile_and_cache(func: F, library: type[JITCodeLibrary]) -> F:
    compiled = _compile(func, library, nogil=True)
    with suppress(RuntimeError):  # no folder can be written to, so each process compiles anew
        compiled.enable_caching()
    return cast(F, compiled)


def loop(func: F) -> F:
    """A function that Python calls. It runs free of the GIL, and may reorder its sums."""
    return _compile_and_cache(func, _LoopLibrary)


def unrolled_loop(func: F) -> F:
    """As `loop`, where most time goes to short inner loops. It takes longer to compile."""
    return _compile_and_cache(func, _UnrolledLibrary)


def step(func: F) -> F:
    """A function that becomes part of the loops that call it. Python must not call it."""
    return cast(F, _compile(func, _StepLibrary, forceinline=True, no_cpython_wrapper=True))
