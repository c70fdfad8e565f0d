#!/bin/bash
# Checks a back end on a real GPU. It needs no network, installs nothing, and builds the native modules in place.
#
#     tools/check_gpu.sh [STEP...]
#
# With no step it runs them all, one at a time, the most telling first:
#
#     first        the devices that were found, and a few kernels in one process
#     conformance  the suite that every device must pass
#     runtime      memory, streams, errors, native programs and other libraries' arrays
#     memcheck     conformance under compute-sanitizer (CUDA only)
#     operators    the operators and random numbers
#     racecheck    the kernels with barriers and atomics, under compute-sanitizer (CUDA only)
#     fuzz         random kernels against CPython
#     benchmark    the race against hand-written code (not HIP or Level Zero)
#
#     BACKEND       cuda (the default), hip, level_zero, opencl or vulkan
#     LOGS          the folder where STEP.log grows as the step runs (build/gpu)
#     STEP_SECONDS  the time after which a step is stopped, and counts as failed (540)
#     PYTHON        an interpreter with NumPy, llvmlite, ml_dtypes 0.7, setuptools, pytest, pytest-xdist, Hypothesis and
#                   the back end's bindings (python3). manycore itself need not be installed
#     WORKERS       the number of test processes (8)
set -u

backend=${BACKEND:-cuda}
case $backend in
    cuda) known=(first conformance runtime memcheck operators racecheck fuzz benchmark) ;;
    opencl | vulkan) known=(first conformance runtime operators fuzz benchmark) ;;
    hip | level_zero) known=(first conformance runtime operators fuzz) ;;
    *) echo "BACKEND is cuda, hip, level_zero, opencl or vulkan, not $backend" >&2; exit 2 ;;
esac
for step in "$@"; do
    [[ " ${known[*]} " == *" $step "* ]] || { echo "The steps for $backend are ${known[*]}, not $step" >&2; exit 2; }
done
[ $# -gt 0 ] || set -- "${known[@]}"

root=$(cd "$(dirname "$0")/.." && pwd)
logs=$(realpath -m "${LOGS:-$root/build/gpu}")
python=$(realpath -s "$(command -v "${PYTHON:-python3}")") || exit 2
workers=${WORKERS:-8}
limit=${STEP_SECONDS:-540}
mkdir -p "$logs" && cd "$root" || exit 2

export PYTHONPATH="$root/src${PYTHONPATH:+:$PYTHONPATH}" PYTHONUNBUFFERED=1
export MANYCORE_BACKENDS=cpu,$backend MANYCORE_REQUIRE_BACKENDS=$backend
export MANYCORE_CACHE_DIR=${MANYCORE_CACHE_DIR:-$root/build/gpu-cache}  # finding the usual one needs platformdirs
export XLA_PYTHON_CLIENT_PREALLOCATE=false
[ "$backend" = cuda ] || export JAX_PLATFORMS=cpu  # its arrays on a GPU need the CUDA back end

# A step may be stopped before its summary, so each test is named in the log as it ends.
pytest=("$python" -m pytest -v -rfE --tb=short -p no:cacheprovider --continue-on-collection-errors)
suite=tests/devices/test_conformance.py

run() {
    timeout --kill-after 5 "$((deadline > SECONDS ? deadline - SECONDS : 1))" "$@"
}

# Takes the tool, and topics of the suite. Each topic has its own process, as xdist's workers hang under the sanitizer.
sanitize() {
    printf '%s.\n' "${@:2}" | run xargs -n 1 -P "$workers" \
        compute-sanitizer --tool "$1" --error-exitcode 1 --report-api-errors no --print-limit 20 \
        "$python" -m manycore check cuda:0 -k
}

first() {
    run "$python" -m manycore info &&
        run "$python" -m manycore check "$backend:0" -k faults. -k printing.
}
conformance() { run "${pytest[@]}" -n "$workers" $suite -k "$backend"; }
runtime() {
    run "${pytest[@]}" -n "$workers" tests/unit/{runtime,array,backends} tests/devices/{gpu,"${backend/vulkan/wgpu}"} \
        -k "$backend"
}
memcheck() { sanitize memcheck $("$python" -m manycore check --list | cut -d . -f 1 | uniq); }
operators() { run "${pytest[@]}" -n "$workers" tests/unit/ops tests/devices/cublas -k "$backend or cublas"; }
racecheck() { sanitize racecheck barriers collectives groups atomics; }
fuzz() { run "$python" -m fuzz 0:150 --small --shrink 0 --targets "$backend:0"; }
benchmark() { run "$python" -m benchmarks --device "$backend:0"; }

failed=0
for step in "$@"; do
    start=$SECONDS deadline=$((SECONDS + limit))
    { run "$python" setup.py -q build_ext --inplace && $step; } >"$logs/$step.log" 2>&1
    status=$?
    [ $status = 0 ] || failed=1
    printf '== %s: exit status %d after %d s\n' "$step" $status $((SECONDS - start)) | tee -a "$logs/$step.log"
    head -n -1 "$logs/$step.log" | tail -n 25 | cut -c 1-200
done
exit $failed
