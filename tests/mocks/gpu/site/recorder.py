"""Files the source of all that NVRTC and hiprtc build, for a mock driver to compile for the host on loading it."""

import ctypes
import hashlib
import inspect
import os
import pickle
import re
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

PROGRAMS = Path(os.environ["MOCK_PROGRAMS"])
MOCK = Path(__file__).resolve().parents[1]
HOST_OPTIONS = "-std=c++17 -O1 -w -shared -fPIC -ffp-contract=off -fno-math-errno -fno-exceptions -fvisibility=hidden"


class Built(NamedTuple):
    images: list[bytes]
    architecture: str
    kernels: list[tuple[str, str, int]]  # the symbol, the name in the source, and the most threads
    host_options: list[str]


def from_nvrtc(output):
    from manycore.backends.cuda import signatures

    kernels = []
    for kernel in signatures.from_ptx(output.ptx):
        bound = re.search(rf"\.entry {kernel.symbol}\([^{{]*?\.maxntid (\d+)", output.ptx)
        kernels.append((kernel.symbol, kernel.name, bound[1] if bound else 1024))
    images = [image for image in (output.cubin, output.ptx.encode()) if image]
    architecture = re.search(r"\.target sm_(\d+)", output.ptx)[1]
    return Built(images, architecture, kernels, ["-include", str(MOCK / "device.h")])


def from_hiprtc(output):
    from manycore.backends.common.cudalike.signatures import source_name
    from manycore.backends.hip import code_objects

    found = code_objects.kernels(output.code)
    kernels = [(each[".name"], source_name(each[".name"]), each[".max_flat_workgroup_size"]) for each in found]
    architecture = re.search(rb"amdhsa--(gfx[\w:+-]+)", output.code)[1].decode()
    options = [f"-DWAVE={found[0]['.wavefront_size'] if found else 64}", f"-I{MOCK}", "-Wl,--no-as-needed"]
    options += ["-include", str(MOCK.parent / "hip/builtins.h"), os.environ["MOCK_HIP"]]
    return Built([output.code], architecture, kernels, options)


def around(backend, compiler):
    """The compiler's results are kept by content too, which makes a second run of the tests quick."""
    code, run = inspect.getsource(compiler), compiler.run

    def recorded(source, options, headers, expressions=()):
        content = (code, compiler.version(), source, list(options), dict(headers), list(expressions))
        kept = PROGRAMS / f"{hashlib.sha256(repr(content).encode()).hexdigest()}.pickle"
        reads_files = "#include" in source
        if kept.exists() and not reads_files:
            return pickle.loads(kept.read_bytes())
        output = run(source, options, headers, expressions)
        if not expressions and "-O0" not in options:  # those only answer questions
            built = {"cuda": from_nvrtc, "hip": from_hiprtc}[backend](output)
            for image in built.images:
                file_source(backend, image, built, source, options, headers)
        write(kept, pickle.dumps(output))
        return output

    return recorded


def file_source(backend, image, built, source, options, headers):
    image_name = ctypes.CDLL(os.environ[f"MOCK_{backend.upper()}"]).mock_image_name
    image_name.restype = ctypes.c_ulonglong
    stem = PROGRAMS / str(image_name(image))
    for name, text in headers.items():
        write(stem / name, text.encode())
    on_host = source.replace("static __attribute__((shared))", "__shared__")
    write(stem.with_suffix(".cpp"), f"{on_host}\n{kernel_table(built, source, headers)}".encode())
    command = ["g++", *HOST_OPTIONS.split(), f"-I{stem}"]
    command += [option for option in options if option.startswith(("-D", "-I"))]
    command += [f"{stem}.cpp", *built.host_options, "-o"]
    library = shlex.quote(f"{stem}.so")
    path = shlex.quote(os.environ["MOCK_PATH"])
    script = f"PATH={path}\n{shlex.join(command)} {library}.$$ && mv {library}.$$ {library}\n"
    write(stem.with_suffix(".sh"), script.encode())
    if "#include" in source and not stem.with_suffix(".so").exists():  # its headers may be gone by the time it loads
        subprocess.run(["/bin/sh", stem.with_suffix(".sh")], capture_output=True)


def kernel_table(built, source, headers):
    meets = "true" if re.search("__syncthreads|__shfl|s_barrier", source + "".join(headers.values())) else "false"
    rows = [f'mock::Described<{name}>::kernel("{symbol}", {most}, {meets}),' for symbol, name, most in built.kernels]
    return f"""
#pragma GCC visibility push(default)
extern "C" {{
char mock_architecture[] = "{built.architecture}";
mock::Kernel mock_kernels[] __attribute__((visibility("default"))) = {{{" ".join(rows)} {{}}}};
}}
"""


def write(path, data):
    """Whole or not at all, since other processes may be reading it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(data)
    os.replace(file.name, path)
