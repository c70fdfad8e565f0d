"""`print` writes what Python's would."""

import numpy as np

import manycore as mc
from manycore.conformance.catalogue import case
from manycore.conformance.values import ELEMENTS, between, edges, noise


def print_forms(x, real):
    i = mc.global_id(0)
    a = x[i]
    print(i, "starts")
    if a > 3:
        print(i, a, a > 5, i > 5, real[i])
    for k in range(a % 3):
        print(f"{i} round {k:03d} of {a % 3}: {real[i]:8.3f} {a:#x} {k=}")
    print(i, "a", "b", sep=" | ", end=" .\n")
    print(i, '100% "quoted" {braces} \\ é */ %d %s')
    print(f"{i} {{escaped}} {a!r} {(i, i + 1)}", x.shape)


@case()
def forms(trial):
    trial.prints(print_forms, between(0, 9, 70), noise(np.float32, 70), grid=70)


def print_elements(arrays):
    i = mc.global_id(0)
    for x in arrays:
        print(i, x[i])
    print(i, i / 3, i - 2**40, complex(i, -1), i == 1)


@case("ieee int64 float16 float64")
def every_type(trial):
    arrays = tuple(np.resize(edges(dtype)[::-3], 9) for dtype in ELEMENTS)
    trial.prints(print_elements, arrays, grid=9)


def print_between_barriers(x):
    i = mc.global_id(0)
    print(i, "before")
    mc.barrier()
    print(i, "sum", mc.group_sum(x[i]))


@case()
def in_groups(trial):
    trial.prints(print_between_barriers, between(0, 9, 12), grid=12, group=6)
