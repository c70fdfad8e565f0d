"""A Python int that doesn't fit where paths meet faults on the line of that branch or loop."""

import numpy as np
import pytest

import manycore as mc


def before_another_statement(wide, out):
    v = out[0]
    if wide > 0:  # here
        v = wide
        out[1] = 1
    out[0] = v


def on_the_path_without_statements(wide, out):
    v = wide
    if wide < 0:  # here
        v = out[0]
    out[0] = v


def in_a_chain(wide, out):
    if wide == 1:
        v = out[0]
    elif wide == 2:  # here
        v = out[1]
    else:
        v = wide
    out[0] = v


def after_a_round(wide, out):
    v = out[0]
    for k in range(wide):  # here
        out[1] = v
        v = wide + k
    out[0] = v


def at_a_break(wide, out):
    v = out[0]
    for k in range(wide):  # here
        if k == 1:
            v = wide
            break
    out[0] = v


def at_a_continue(wide, out):
    v = out[0]
    while out[1] < 5:  # here
        out[1] += 1
        if out[1] == 2:
            v = wide
            continue
        v = out[0]
    out[0] = v


def either(wide, narrow):
    if wide < 0:
        return narrow
    return wide  # here


def at_a_return(wide, out):
    out[0] = either(wide, out[0])


@pytest.mark.parametrize("device", ["cpu", "debug"])
@pytest.mark.parametrize(
    "function",
    [
        before_another_statement,
        on_the_path_without_statements,
        in_a_chain,
        after_a_round,
        at_a_break,
        at_a_continue,
        at_a_return,
    ],
)
def test_the_fault_names_where_the_paths_meet(function, device):
    with pytest.raises(mc.KernelError, match=r"(?s)300 doesn't fit uint8.*# here"):
        mc.kernel(function)(300, np.zeros(2, np.uint8), grid=1, device=device)
