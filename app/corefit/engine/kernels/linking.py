"""Compile the functions that only kernels call once, as a part of the kernel.

Left to itself, Numba optimizes and assembles each one, and then again within every caller, and it
makes a copy for each constant that one is called with. That took three quarters of a compile.
"""

from typing import Any

from llvmlite import binding
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher


class _LinkedOnly(JITCodeLibrary):  # type: ignore[misc]
    """Code for other code to link to. Only its variables, which Numba sets, get addresses."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        variables = [own for own in self._final_module.global_variables if "NumbaEnv" in own.name]
        self._codegen._add_module(binding.parse_assembly("\n".join(map(str, variables))))
        self._codegen._engine.finalize_object()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _LinkingCompiler(Compiler):  # type: ignore[misc]
    def __init__(self, typing: Any, target: Any, _: None, *others: Any) -> None:
        super().__init__(typing, target, _LinkedOnly(target.codegen(), "linked"), *others)


class Inner(CPUDispatcher):  # type: ignore[misc]
    """A function that Python cannot call."""

    def __init__(self, function: Any, **options: Any) -> None:
        options |= {"nopython": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
        super().__init__(function, targetoptions=options, pipeline_class=_LinkingCompiler)

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        return super().get_call_template([types.unliteral(own) for own in arguments], keywords)
