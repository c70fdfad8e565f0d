"""A job that makes every kind of call. As a script, it prints the functions that it did not see succeed."""

import numpy as np

import manycore as mc

SIZE = 96
NATIVE = mc.Program("kernel void add(global int *a, int n) { a[get_global_id(0)] += n; }", "opencl")


@mc.kernel
def gather(source, indices, out):
    i = mc.global_id(0)
    out[i] = source[indices[i]]
    if i == 3:
        print("item", i)


def job(context):
    """Gives the numbers from SIZE + 6 down to 7, on a device that computes."""
    first, second = mc.Stream(context=context), mc.Stream(context=context)
    with first:
        source = mc.asarray(np.arange(SIZE, dtype=np.int32), memory="pinned")
        indices = mc.asarray(np.arange(SIZE, dtype=np.int32)[::-1].copy(), memory="unified")
        out, twin = mc.empty(SIZE, np.int32), mc.empty(SIZE, np.int32)
        start = first.record()
        gather(source, indices, out, grid=SIZE)
    with second:
        NATIVE.kernel("add")(out, 7, grid=SIZE, group=32)
        mc.copy(twin, out)
        second.record().elapsed(start)
        return twin.numpy()


if __name__ == "__main__":
    from manycore.backends.level_zero import api, calls

    # Intel's driver has no residency without a GPU, and a log is read only when a build fails.
    unseen = set(api.FUNCTIONS) - {"zeInit", "zeContextMakeMemoryResident", "zeModuleBuildLogGetString"}

    def watch(function):
        check = function.errcheck
        function.errcheck = lambda *call: (check(*call), unseen.discard(function.__name__))[0]

    for name in api.FUNCTIONS:
        watch(getattr(calls.loader(), name))
    with mc.Context(["level_zero"]) as context:
        job(context)
    print(*unseen)
