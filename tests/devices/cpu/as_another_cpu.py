"""Runs `manycore check cpu` on the LLVM IR that is meant for another processor, built for this one.

    python as_another_cpu.py cpu:avx512 -k stencils

LLVM splits vectors that are too wide and imitates mask registers. So this checks all that manycore emits for that
processor, though not the instructions that LLVM would pick for it.
"""

import os
import runpy
import sys
import tempfile

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MANYCORE_CACHE_DIR"] = folder  # these binaries must not pass for this processor's own
        from manycore.compiler.targets.llvm import kernel, machine

        other, emit, assemble = machine.named(sys.argv[1]), kernel.emit, kernel.assemble
        kernel.emit = lambda program, _: emit(program, other)
        # A function in the IR may name its processor's features, which would override the host's.
        features = other.feature_text, machine.host().feature_text
        kernel.assemble = lambda source, _, *options: assemble(source.replace(*features), machine.host(), *options)
        sys.argv[1:2] = ["check", "cpu"]
        runpy.run_module("manycore", run_name="__main__")
