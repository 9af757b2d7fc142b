"""Turn IR into machine code, and load it into this process. Loaded code is never freed."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Callable, Hashable

import llvmlite
import llvmlite.binding as llvm

from ... import forking
from .. import caches
from .targets import Target
from .vector import Module


class UnavailableError(OSError):
    """No more code can be loaded into this process."""


_serial = itertools.count()
_engine: llvm.ExecutionEngine | None = None
_machines: dict[Target, llvm.TargetMachine] = {}


def version() -> str:
    return f"LLVM {'.'.join(map(str, llvm.llvm_version_info))} (llvmlite {llvmlite.__version__})"


def check_allowed() -> None:
    try:
        llvm.check_jit_execution()
    except OSError as error:
        raise UnavailableError(f"this system forbids code made at run time: {error}") from None


def lower(module: Module | str, machine: llvm.TargetMachine, assembly: bool = False) -> bytes:
    """Compile `module` to an object file, or to an assembly listing if `assembly` is set."""
    with (
        forking.exclusive(),
        llvm.create_context() as context,
        llvm.parse_assembly(str(module), context) as ir,
    ):
        ir.triple, ir.data_layout = machine.triple, str(machine.target_data)
        # The IR is already vectorised, so LLVM's full optimisation pipeline would mostly add
        # compile time. Run only a few clean-up passes.
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_aggressive_dce_pass()
        passes.add_simplify_cfg_pass()
        passes.run(ir, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        return machine.emit_assembly(ir).encode() if assembly else machine.emit_object(ir)


def address_of(key: Hashable, target: Target, define: Callable[[Module, str], None]) -> int:
    """Return the address of the compiled function whose IR `define` emits.

    The function is compiled only once for each pair of `key` and `target` processor.
    """
    if address := caches.CODE.get((key, target)):
        return address
    with forking.exclusive():
        if (key, target) not in caches.CODE:
            caches.CODE[key, target] = _load(target, define)
        return caches.CODE[key, target]


def _load(target: Target, define: Callable[[Module, str], None]) -> int:
    global _engine
    if len(caches.CODE) >= caches.MOST_CODE:
        raise UnavailableError(f"{caches.MOST_CODE} kernels are loaded already")
    if _engine is None:
        check_allowed()
        # An execution engine takes ownership of its target machine, so create one for it alone.
        _engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target.machine())
        # A worker thread may still run compiled code while Python exits, so never free the engine.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(_engine))
    if target not in _machines:
        _machines[target] = target.machine()
    module, name = Module(), f"maxpool_{next(_serial)}"
    define(module, name)
    _engine.add_object_file(llvm.ObjectFileRef.from_data(lower(module, _machines[target])))
    _engine.finalize_object()
    return _engine.get_function_address(name)
