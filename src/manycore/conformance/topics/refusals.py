"""What can't keep its Python meaning is a `CompileError` that shows the line, on every device."""

import numpy as np

import manycore as mc
from manycore.conformance.catalogue import case
from manycore.conformance.values import blank

A_LIST = [1, 2, 3]


def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)


def recurses(out):
    out[0] = factorial(out[1])


def reads_a_list(out):
    out[0] = A_LIST[0]


def catches(out):
    try:
        out[0] = 1
    except IndexError:
        out[1] = 1


def indexes_by_a_float(out):
    out[np.float32(out[0])] = 1


def has_too_many_indices(out):
    out[0, 0] = 1


def misnames_an_axis(out):
    out[mc.global_id(1)] = 1


def sizes_an_array_at_run_time(out):
    out[0] = mc.local(out[1], np.int32)[0]


def breaks_an_annotation(out):
    value: np.float32 = out[1]
    out[0] = value


def opens_a_file():
    return open("file")


def calls_the_host(out):
    out[0] = opens_a_file()


@case()
def compile_errors(trial):
    for kernel, says in (
        (recurses, ["factorial(n - 1)", "out[0] = factorial(out[1])"]),
        (reads_a_list, ["A_LIST", "tuple"]),
        (catches, ["try"]),
        (indexes_by_a_float, ["out[np.float32(out[0])] = 1"]),
        (has_too_many_indices, ["out[0, 0] = 1"]),
        (sizes_an_array_at_run_time, ["mc.local(out[1], np.int32)", "mc.Const"]),
        (breaks_an_annotation, ["value: np.float32 = out[1]"]),
        (calls_the_host, ['open("file")', "out[0] = opens_a_file()"]),
    ):
        trial.rejects(kernel, blank(2), grid=1, says=[*says, "refusals.py", "^"])
    trial.rejects(misnames_an_axis, blank(2), grid=1, error=mc.LaunchError, says=["mc.global_id(1)"])
