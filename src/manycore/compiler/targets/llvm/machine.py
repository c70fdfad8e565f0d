"""The processors that we compile for, and LLVM's part in it."""

from __future__ import annotations

import os
import sys
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from manycore import forks
from manycore.compiler.targets.llvm import abi
from manycore.errors import CompileError, DeviceError

# A fork waits for compiles, but another thread may hold llvmlite's lock to free code.
forks.register(after_in_child=lambda: llvm.ffi.lib._lock._lock._at_fork_reinit())

_X86 = "x86_64-unknown-linux-gnu"
_SSE4 = frozenset({"sse2", "sse3", "ssse3", "sse4.1", "sse4.2", "popcnt"})
_AVX2 = _SSE4 | {"avx", "avx2", "fma", "f16c", "bmi", "bmi2"}
_AVX512 = _AVX2 | {"avx512f", "avx512vl", "avx512bw", "avx512dq"}
_LEVELS = {"sse4": ("x86-64-v2", _SSE4), "avx2": ("x86-64-v3", _AVX2), "avx512": ("x86-64-v4", _AVX512)}
# LLVM's optimisations take time as the square of a function's size. Past this many blocks it gets none, and the general
# version, which seldom runs, sooner.
_MAX_BLOCKS = {False: 3000, True: 1500}
_LONG_SOURCE = 200_000  # characters


@dataclass(frozen=True)
class Machine:
    triple: str
    cpu: str
    features: frozenset[str]
    absent: frozenset[str] = frozenset()  # what a processor of that name has, and this one has not

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def has_mask_registers(self) -> bool:
        return self.features >= _AVX512

    @property
    def vector_bits(self) -> int:
        return 512 if self.has_mask_registers else 256 if "avx2" in self.features else 128

    @property
    def registers(self) -> int:
        return 16 if self.is_x86 and not self.has_mask_registers else 32

    def has(self, feature: str) -> bool:
        """Whether it has "fma" or "f16c". Every AArch64 processor has both."""
        return not self.is_x86 or feature in self.features

    @property
    def feature_text(self) -> str:
        return ",".join(
            [*(f"+{name}" for name in sorted(self.features)), *(f"-{name}" for name in sorted(self.absent))]
        )


@cache
def _target_machine(machine: Machine) -> Any:
    """It is kept, since it builds its tables anew otherwise. llvmlite lets one thread into LLVM at a time."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    features = machine.feature_text + ",+fast-gather" * ("avx2" in machine.features)
    target = llvm.Target.from_triple(machine.triple)
    # Windows has no JITLink, and the older linker may put a kernel's constants anywhere.
    reloc, model = ("static", "large") if "windows" in machine.triple else ("pic", "small")
    return target.create_target_machine(machine.cpu, features, opt=2, reloc=reloc, codemodel=model)


@cache
def host() -> Machine:
    """This processor, or as much of it as MANYCORE_CPU_FEATURES asks for."""
    flags = llvm.get_host_cpu_features()
    present = frozenset(name for name, on in flags.items() if on)
    level = os.environ.get("MANYCORE_CPU_FEATURES")
    if not level:
        return Machine(llvm.get_process_triple(), llvm.get_host_cpu_name(), present, frozenset(flags) - present)
    usable = [name for name, (_, features) in _LEVELS.items() if features <= present]
    if level not in usable:
        raise DeviceError(f"MANYCORE_CPU_FEATURES is {level!r}, but this processor allows only: {', '.join(usable)}")
    return Machine(llvm.get_process_triple(), *_LEVELS[level])


def named(target: str) -> Machine:
    variant = target.partition(":")[2]
    if variant in ("", "0"):
        return host()
    if variant == "aarch64":
        return Machine("aarch64-unknown-linux-gnu", "generic", frozenset({"neon"}))
    if variant not in _LEVELS:
        known = ", ".join(f"cpu:{name}" for name in ("aarch64", *_LEVELS))
        raise CompileError(f"there is no target {target!r}; the CPU's are cpu, {known}")
    return Machine(_X86, *_LEVELS[variant])


def assemble(source: str, machine: Machine, as_text: bool = False, optimise: bool = False) -> Any:
    """The object code of LLVM IR, or its assembly. Our own passes leave LLVM little but code generation to do."""
    target = _target_machine(machine)
    with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        try:
            module.verify()  # LLVM takes its input on trust, and may abort or miscompile
        except RuntimeError as error:
            raise CompileError(f"a bug in manycore made invalid code of this kernel: {error}") from None
        module.triple, module.data_layout = machine.triple, str(target.target_data)
        tuning = llvm.create_pipeline_tuning_options(speed_level=3)
        tuning.slp_vectorization = True
        builder = llvm.create_pass_builder(target, tuning)
        passes = builder.getModulePassManager() if optimise else llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_aggressive_dce_pass()
        passes.run(module, builder)
        for function in module.functions if len(source) > _LONG_SOURCE else ():
            if sum(1 for _ in function.blocks) > _MAX_BLOCKS[function.name == abi.GENERAL]:
                function.add_function_attribute("noinline")
                function.add_function_attribute("optnone")
        return target.emit_assembly(module) if as_text else target.emit_object(module)


class Linked:
    """Code that is ready to run. All of it is freed when this is dropped."""

    def __init__(self, object_code: bytes, names: Sequence[str], given: Mapping[str, int] = {}) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        # JITLink keeps code and constants together, as 32-bit displacements need. A shared linker would keep a few
        # kilobytes of each library for ever.
        linker = llvm.create_lljit_compiler(use_jit_link=sys.platform != "win32")
        builder = llvm.JITLibraryBuilder().add_object_img(object_code).add_current_process()
        for name, address in given.items():
            builder.import_symbol(name, address)
        for name in names:
            builder.export_symbol(name)
        library = builder.link(linker, "kernel")
        self.addresses: tuple[int, ...] = tuple(library[name] for name in names)
        # The library must go before its linker, and neither at exit, when a thread may still be running the code.
        weakref.finalize(self, lambda: (library.close(), linker.close())).atexit = False
