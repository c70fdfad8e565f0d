#!/bin/sh
# Installs the benchmarks' peers into .peers/, and Intel's OpenCL runtime into .drivers/.
# Running it again changes nothing.
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)
peers=$root/.peers
python=${PYTHON:-$root/.venv/bin/python}
requirements=$root/benchmarks/peers/requirements.txt

if ! command -v gcc > /dev/null || ! { command -v "${CLANG:-clang-19}" || command -v clang; } > /dev/null; then
    echo "The yardstick races GCC and Clang. Install both, as with \`apt-get install gcc clang-19\`, and run this again." >&2
    exit 1
fi

if [ ! -x "$peers/ispc/bin/ispc" ]; then
    if ! command -v micromamba > /dev/null; then
        echo "ISPC comes from conda-forge, and installing it needs micromamba on PATH." >&2
        echo "Install micromamba, or link your own ISPC as $peers/ispc/bin/ispc, and run this again." >&2
        exit 1
    fi
    rm -rf "$peers/ispc"
    micromamba create --quiet --yes --prefix "$peers/ispc" --override-channels --channel conda-forge ispc
fi

# The peers get an environment of their own, since Numba pins llvmlite and NumPy.
# The stamp is written last, so an install that was cut short starts again.
if ! cmp -s "$requirements" "$peers/venv/installed"; then
    "$python" -m venv "$peers/venv"
    "$peers/venv/bin/python" -m pip install --quiet --requirement "$requirements"
    cp "$requirements" "$peers/venv/installed"
fi

PYTHON=$python sh "$root/tools/install_drivers.sh"
echo "The peers are ready."
