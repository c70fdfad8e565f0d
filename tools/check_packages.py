"""Installs the last commit as a wheel, an sdist and a git URL, outside the checkout, and runs the demo from each.

It also checks what the wheel and the sdist hold, and that a kernel pickled by Python 3.11 runs. With `--extras`, it
runs each extra's examples in an environment that has that extra alone.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
WAYS = ("wheel", "sdist", "git")
ALSO_IN_SDIST = {"CHANGELOG.md", "LICENSE", "MANIFEST.in", "README.md", "pyproject.toml", "setup.py"}
# Each is a command for Python, in a clone, with words that it must print.
EXAMPLES = {
    "gallery": {
        "examples/gallery/cartoon.py": "cartoon.png",
        "examples/gallery/fluid.py --width 96 --frames 2": "fluid.webp",
        "examples/gallery/particles.py --width 96 --frames 2": "particles.webp",
        "examples/gallery/path_tracer.py --width 96 --frames 1": "path_tracer.png",
        "examples/gallery/turbulence.py --width 64 --frames 2": "turbulence.webp",
    },
    "llm": {
        "-m examples.llm --tokens 12 'What is the capital of France?'": "Paris",
        "-m examples.llm --tokens 4 --raw 'One, two, three,'": "four",
    },
}
TRIAL = """
import pathlib, pickle, sys
import numpy as np
import manycore as mc

assert pathlib.Path(mc.__file__).is_relative_to(sys.prefix), mc.__file__
out = np.zeros(4)
pickle.loads(pathlib.Path(sys.argv[1]).read_bytes())["kernel"](out, grid=4)
assert out.tolist() == [103.5, 106.5, 109.5, 112.5], out
assert mc.ops.sum(out) == 432
"""


def run(folder: Path, *command: object) -> str:
    """In `folder`, with a cache of its own there, and no path that leads back to the checkout."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "MANYCORE_"))}
    environment["MANYCORE_CACHE_DIR"] = str(folder / "cache")
    words = [str(word) for word in command]
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def tracked(clone: Path, *folders: str) -> set[str]:
    return set(run(clone, "git", "ls-files", *folders).splitlines())


def compare(archive: Path, found: set[str], wanted: set[str]) -> None:
    if found != wanted:
        sys.exit(f"{archive.name} lacks {sorted(wanted - found)}, and should not hold {sorted(found - wanted)}")
    print(f"{archive.name}: {archive.stat().st_size // 1000} kB, with the {len(wanted)} files that it should have")


def build_sdist(clone: Path, folder: Path) -> Path:
    run(folder, sys.executable, "-m", "build", "--sdist", "--outdir", folder, clone)
    (sdist,) = folder.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        names = {member.name.partition("/")[2] for member in archive if member.isfile()}
    found = {name for name in names if ".egg-info/" not in name} - {"PKG-INFO", "setup.cfg"}
    compare(sdist, found, tracked(clone, "src", "native") | ALSO_IN_SDIST)
    return sdist


def build_wheel(python: Path, sdist: Path, clone: Path, folder: Path) -> Path:
    run(folder, python, "-m", "pip", "wheel", "--no-deps", sdist)
    (wheel,) = folder.glob("*.whl")
    suffix = run(folder, python, "-c", "import sysconfig; print(sysconfig.get_config_var('EXT_SUFFIX'))").strip()
    modules = {f"manycore/_native/{path.parent.name}{suffix}" for path in clone.glob("native/*/*.c")}
    with zipfile.ZipFile(wheel) as archive:
        found = {name for name in archive.namelist() if ".dist-info/" not in name}
    compare(wheel, found, {name.removeprefix("src/") for name in tracked(clone, "src")} | modules)
    return wheel


def make_environment(interpreter: str, folder: Path) -> Path:
    """Gives the folder of its scripts."""
    folder.mkdir()
    run(folder, interpreter, "-m", "venv", "venv")
    return folder / "venv" / ("Scripts" if os.name == "nt" else "bin")


def check_extra(extra: str, sdist: Path, clone: Path, folder: Path) -> None:
    python = make_environment(sys.executable, folder) / "python"
    run(folder, python, "-m", "pip", "install", "--no-compile", f"{sdist}[{extra}]")
    shutil.copytree(clone, folder / "clone")
    for command, wanted in EXAMPLES[extra].items():
        if wanted not in (printed := run(folder / "clone", python, *shlex.split(command))):
            sys.exit(f"{command} should print {wanted!r}, but printed:\n{printed}")
    print(f"the examples of [{extra}], with it alone: passed", flush=True)


def check(interpreter: str, ways: list[str], sdist: Path, clone: Path, folder: Path) -> None:
    scripts = make_environment(interpreter, folder)
    python = scripts / "python"
    for way in ways:
        place = folder / way
        place.mkdir()
        sources = {"sdist": sdist, "git": f"git+{clone.as_uri()}"}
        source = build_wheel(python, sdist, clone, place) if way == "wheel" else sources[way]
        run(place, python, "-m", "pip", "install", "--no-compile", source)
        run(place, scripts / "manycore", "demo", "--output", "demo.png")
        if not (place / "demo.png").read_bytes().startswith(b"\x89PNG"):
            sys.exit(f"the demo saved no picture, from the {way}")
        run(place, python, "-c", TRIAL, clone / "tests" / "system" / "pickling" / "stored.pickle")
        run(place, python, "-m", "pip", "uninstall", "--yes", "manycore")
        print(f"{run(place, python, '--version').strip()}, {way}: passed", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pythons", nargs="*", default=[sys.executable], help="interpreters; default: this one")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--extras", action="store_true", help="run the examples too; one downloads a model")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="manycore-packages-") as name:
        folder = Path(name)
        run(folder, "git", "clone", "--quiet", ROOT, "clone")
        sdist = build_sdist(folder / "clone", folder)
        for number, interpreter in enumerate(given.pythons):
            path = os.path.abspath(interpreter) if os.sep in interpreter else interpreter
            check(path, given.ways, sdist, folder / "clone", folder / str(number))
        for extra in EXAMPLES if given.extras else ():
            check_extra(extra, sdist, folder / "clone", folder / extra)


if __name__ == "__main__":
    main()
