"""Runs tests/system/faults/hammer.py on native modules that are built with sanitizers, in a folder of their own.

python tools/sanitize.py [ROUNDS] [DEVICE ...]
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# The compiler's option and the library to preload, since Python itself is built without.
SANITIZERS = {"address": ("address,undefined", "libasan.so"), "thread": ("thread", "libtsan.so")}
SETTINGS = {
    "PYTHONMALLOC": "malloc",  # so that Python's objects are watched too
    # Python frees little at exit, and a driver's LLVM sets signal stacks of its own.
    "ASAN_OPTIONS": "detect_leaks=0:use_sigaltstack=0:detect_stack_use_after_return=1",
    "TSAN_OPTIONS": "halt_on_error=1:ignore_noninstrumented_modules=1",
}


def copy_sources(folder: Path) -> None:
    for name in ("src", "native"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("*.so", "*.egg-info"))
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)


def build(folder: Path, sanitizer: str) -> None:
    flags = f"-fsanitize={SANITIZERS[sanitizer][0]} -fno-sanitize-recover=all -fno-omit-frame-pointer -g"
    command = [sys.executable, "setup.py", "-q", "build_ext", "--inplace"]
    subprocess.run(command, cwd=folder, env=os.environ | {"CC": "gcc", "CFLAGS": flags}, check=True)


def hammer(folder: Path, sanitizer: str, device: str, rounds: int) -> subprocess.CompletedProcess[str]:
    # AddressSanitizer must find C++'s library at the start, or LLVM's exceptions end the process.
    libraries = [
        subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()
        for name in (SANITIZERS[sanitizer][1], "libstdc++.so")
    ]
    # With addresses as random as recent kernels make them, the sanitizers' own memory doesn't fit.
    command = ["setarch", "--addr-no-randomize", "env", f"LD_PRELOAD={' '.join(libraries)}", sys.executable]
    command += [str(ROOT / "tests/system/faults/hammer.py"), device, str(rounds)]
    environment = os.environ | SETTINGS | {"PYTHONPATH": str(folder / "src")}
    return subprocess.run(command, env=environment, stderr=subprocess.PIPE, text=True, timeout=600 + 10 * rounds)


def main(rounds: str = "200", *devices: str) -> bool:
    is_clean = True
    for sanitizer in SANITIZERS:
        with tempfile.TemporaryDirectory(prefix="manycore-") as name:
            copy_sources(Path(name))
            build(Path(name), sanitizer)
            for device in devices or ["cpu"]:
                done = hammer(Path(name), sanitizer, device, int(rounds))
                has_failed = done.returncode != 0 or "Sanitizer" in done.stderr
                print(f"{done.stderr}{sanitizer} on {device}: {'FAILED' if has_failed else 'clean'}", flush=True)
                is_clean &= not has_failed
    return is_clean


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
