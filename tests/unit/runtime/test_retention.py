"""A kernel keeps no function or object alive, nor the arrays and plans that go with one."""

import functools
import gc
import weakref

import numpy as np
import pytest

import manycore as mc
from manycore.runtime.launch.plans import Plan


def first(table, i):
    return table[i]


class Model:
    def __init__(self, table):
        self.table = table

    def __call__(self, i):
        return self.table[i]


def in_a_cycle(table):
    model = Model(table)
    model.look = lambda i: model.table[i]
    return model.look


def twice_removed(table):
    def inner(i):
        return table[i]

    return lambda i: inner(i)


MAKERS = {
    "closure": lambda table: lambda i: table[i],
    "closure of a closure": twice_removed,
    "closure in a cycle": in_a_cycle,
    "default": lambda table: lambda i, table=table: table[i],
    "keyword default": lambda table: lambda i, *, table=table: table[i],
    "object": Model,
    "method": lambda table: Model(table).__call__,
    "partial": lambda table: functools.partial(first, table),
    "partial with a keyword": lambda table: functools.partial(lambda i, table: table[i], table=table),
}


@pytest.fixture(autouse=True, scope="module")
def frozen_heap():
    """These tests collect garbage often, which would otherwise walk through all that earlier tests compiled."""
    gc.collect()
    gc.freeze()


def plans():
    gc.collect()
    return sum(isinstance(each, Plan) for each in gc.get_objects())


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
@pytest.mark.parametrize("way", ["argument", "tuple", "constant", "global"])
def test_a_dropped_function_takes_its_arrays_and_its_plan_along(make, way):
    function = None

    @mc.kernel
    def apply(out, argument, pair, constant: mc.Const):
        chosen = argument if way == "argument" else pair[1] if way == "tuple" else constant
        out[0] = (function if way == "global" else chosen)(0)

    out, tables, before = np.zeros(1), [], plans()
    for number in range(3):
        table = np.full(4, float(number))
        function = make(table)
        given = {way: function}.get
        for _ in range(2):
            apply(out, given("argument"), (1, given("tuple")), given("constant"), grid=1, device="cpu")
        assert out[0] == number
        tables.append(weakref.ref(table))
    table = function = given = None
    assert plans() <= before
    assert [table() for table in tables] == [None] * 3


def test_the_arrays_go_at_once(device):
    @mc.kernel
    def apply(look, out):
        out[0] = look(0)

    table, out = np.ones(4, np.float32), np.zeros(1, np.float32)
    apply(Model(table).__call__, out, grid=1, device=device)
    table = weakref.ref(table)
    if device.backend != "cpu":  # staging and the interpreter leave cycles
        gc.collect()
    assert (out[0], table()) == (1, None)


def test_functions_that_live_stay_warm(slow_launches):
    @mc.kernel
    def apply(look, out):
        out[0] = look(0)

    model, closure, out = Model(np.ones(1)), twice_removed(np.zeros(1)), np.zeros(1)
    for _ in range(3):
        apply(model.__call__, out, grid=1, device="cpu")
        assert out[0] == 1
        apply(closure, out, grid=1, device="cpu")
        assert out[0] == 0
    assert len(slow_launches) == 2
