"""Files the source of all that NVRTC builds, so that the stand-in can compile it for the host when it is loaded."""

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

PROGRAMS = Path(os.environ["STAND_IN_PROGRAMS"])
DEVICE_HEADER = Path(__file__).parent.parent / "device.h"
HOST_OPTIONS = "-std=c++17 -O1 -w -shared -fPIC -ffp-contract=off -fno-math-errno -fno-exceptions -fvisibility=hidden"


def around(nvrtc, run):
    """NVRTC's results are kept by content too, which makes a second run of the tests quick."""
    code = inspect.getsource(nvrtc)

    def recorded(source, options, headers, expressions=()):
        content = (code, nvrtc.version(), source, list(options), dict(headers), list(expressions))
        kept = PROGRAMS / f"{hashlib.sha256(repr(content).encode()).hexdigest()}.pickle"
        reads_files = "#include" in source
        if kept.exists() and not reads_files:
            return pickle.loads(kept.read_bytes())
        output = run(source, options, headers, expressions)
        if not expressions:
            for image in filter(None, (output.cubin, output.ptx.encode())):
                file_source(image, output.ptx, source, options, headers)
        write(kept, pickle.dumps(output))
        return output

    return recorded


def file_source(image, ptx, source, options, headers):
    image_name = ctypes.CDLL(os.environ["STAND_IN_LIBRARY"]).stand_in_image_name
    image_name.restype = ctypes.c_ulonglong
    stem = PROGRAMS / str(image_name(image))
    for name, text in headers.items():
        write(stem / name, text.encode())
    write(stem.with_suffix(".cpp"), f"{source}\n{kernel_table(ptx, source, headers)}".encode())
    command = ["g++", *HOST_OPTIONS.split(), f"-I{stem}"]
    command += [option for option in options if option.startswith(("-D", "-I"))]
    command += ["-include", str(DEVICE_HEADER), f"{stem}.cpp", "-o"]
    library = shlex.quote(f"{stem}.so")
    path = shlex.quote(os.environ["STAND_IN_PATH"])
    script = f"PATH={path}\n{shlex.join(command)} {library}.$$ && mv {library}.$$ {library}\n"
    write(stem.with_suffix(".sh"), script.encode())
    if "#include" in source and not stem.with_suffix(".so").exists():  # its headers may be gone by the time it loads
        subprocess.run(["/bin/sh", stem.with_suffix(".sh")], capture_output=True)


def kernel_table(ptx, source, headers):
    from manycore.backends.cuda import signatures

    meets = "true" if re.search("__syncthreads|__shfl", source + "".join(headers.values())) else "false"
    rows = []
    for kernel in signatures.from_ptx(ptx):
        bound = re.search(rf"\.entry {kernel.symbol}\([^{{]*?\.maxntid (\d+)", ptx)
        most = bound[1] if bound else 1024
        rows.append(f'stand_in::Described<{kernel.name}>::kernel("{kernel.symbol}", {most}, {meets}),')
    architecture = re.search(r"\.target sm_(\d+)", ptx)[1]
    return f"""
#pragma GCC visibility push(default)
extern "C" {{
int stand_in_architecture = {architecture};
stand_in::Kernel stand_in_kernels[] __attribute__((visibility("default"))) = {{{" ".join(rows)} {{}}}};
}}
"""


def write(path, data):
    """Whole or not at all, since other processes may be reading it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(data)
    os.replace(file.name, path)
