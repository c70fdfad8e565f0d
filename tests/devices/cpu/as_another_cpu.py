"""Runs `manycore check cpu` on the LLVM IR that is meant for another processor, built for this one.

    python as_another_cpu.py cpu:avx512 -k stencils

LLVM splits vectors that are too wide and imitates mask registers. So this checks all that manycore emits for that
processor, though not the instructions that LLVM would pick for it.
"""

import os
import re
import runpy
import sys
import tempfile

DECLARATION = re.compile(r"^declare (<(\d+) x (\w+)>) @llvm\.(x86\.avx512\.[\w.]+)\((.*)\).*$", re.MULTILINE)


def imitation(declaration):
    """A function that does what an intrinsic of AVX-512 does, since LLVM can't split those."""
    vector, lanes, element, name, types = declaration.groups()
    lanes, types = int(lanes), types.split(", ")
    if "rsqrt14" in name:
        ones = ", ".join(["float 1.0"] * lanes)
        lines = [
            f"%root = call {vector} @llvm.sqrt.v{lanes}f32({vector} %a0)",
            f"%r{lanes} = fdiv {vector} <{ones}>, %root",
        ]
    else:
        assert "vpermi2var" in name, name
        index, both = types[1].split()[-1][:-1], f"<{2 * lanes} x {element}>"
        order = ", ".join(f"i32 {lane}" for lane in range(2 * lanes))
        lines = [f"%table = shufflevector {vector} %a0, {vector} %a2, <{2 * lanes} x i32> <{order}>"]
        for lane in range(lanes):
            so_far = f"%r{lane}" if lane else "poison"
            lines += [
                f"%i{lane} = extractelement {types[1]} %a1, i32 {lane}",
                f"%j{lane} = and {index} %i{lane}, {2 * lanes - 1}",
                f"%e{lane} = extractelement {both} %table, {index} %j{lane}",
                f"%r{lane + 1} = insertelement {vector} {so_far}, {element} %e{lane}, i32 {lane}",
            ]
    parameters = ", ".join(f"{type} %a{number}" for number, type in enumerate(types))
    return "\n".join(
        [f"define internal {vector} @{name}({parameters}) alwaysinline {{", *lines, f"ret {vector} %r{lanes}", "}"]
    )


def portable(source):
    return DECLARATION.sub(imitation, source).replace("@llvm.x86.avx512.", "@x86.avx512.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MANYCORE_CACHE_DIR"] = folder  # these binaries must not pass for this processor's own
        from manycore.compiler.targets.llvm import kernel, machine

        other, emit, assemble = machine.named(sys.argv[1]), kernel.emit, kernel.assemble
        kernel.emit = lambda program, _: emit(program, other)
        # A function in the IR may name its processor's features, which would override the host's.
        features = other.feature_text, machine.host().feature_text
        kernel.assemble = lambda source, _, *options: assemble(
            portable(source.replace(*features)), machine.host(), *options
        )
        sys.argv[1:2] = ["check", "cpu"]
        runpy.run_module("manycore", run_name="__main__")
