"""Faults end a launch, touch no memory, and say what went wrong and where."""

import numpy as np

import manycore as mc
from manycore.conformance.catalogue import case
from manycore.conformance.values import INTEGERS, LINE, PLANE, between, blank, noise


def load_and_store(source, reads, writes, target):
    i = mc.global_id(0)
    value = source[reads[i]]
    target[writes[i]] = value


@case(each=(dtype for dtype in INTEGERS if dtype.itemsize >= 4))
def indices_from_memory(trial, dtype):
    memory = blank(3 * LINE)
    source, target, good = noise(np.int32, LINE), memory[LINE:-LINE], np.arange(LINE, dtype=dtype)
    limits = np.iinfo(dtype)
    beyond = [LINE, -LINE - 1, 2**31, 2**32, 2**32 + 1, -(2**32), 2**62, limits.min or LINE + 1, limits.max]
    for item, index in zip((0, 202, 63, 64, 1, 130, 191, 192, 77), beyond, strict=True):
        if limits.min <= index <= limits.max:
            bad = good.copy()
            bad[item] = index
            says = [f"index {index} ", f"({LINE},)", "faults.py"]
            reading, writing = ["`source`", "value = source[reads[i]]"], ["`target`", "target[writes[i]] = value"]
            trial.faults(load_and_store, source, bad, good, target, grid=LINE, item=item, says=says + reading)
            trial.faults(load_and_store, source, good, bad, target, grid=LINE, item=item, says=says + writing)
    trial.same(memory.reshape(3, LINE)[::2], 77)
    trial.agrees(load_and_store, source, good[::-1].copy(), good, target, grid=LINE)


def shift(image, down, right, out):
    y, x = mc.global_id(0), mc.global_id(1)
    out[y, x] = image[y + down, x + right]


@case()
def each_axis_is_checked(trial):
    height, width = PLANE
    image, out = noise(np.int32, PLANE), blank(PLANE)
    line = "out[y, x] = image[y + down, x + right]"
    beyond = f"index {width} is out of range for axis 1 of `image`, shape {PLANE}"
    trial.faults(shift, image, 0, 1, out, grid=(1, width), item=(0, width - 1), says=[beyond, line, "^" * 26])
    trial.faults(shift, image, 0, 1, out, grid=PLANE, says=[beyond])
    trial.faults(shift, image, 1, 0, out, grid=(height, 1), item=(height - 1, 0), says=[f"index {height} ", "axis 0"])
    trial.faults(shift, image, 0, -width - 1, out, grid=PLANE, says=[f"index {-width - 1} ", "axis 1"])
    trial.faults(shift, image, 0, 2**32, out, grid=PLANE, says=["axis 1"])
    trial.faults(shift, image, 0, 2**63 - width, out, grid=PLANE, says=["axis 1"])
    trial.faults(shift, image[:0], 0, 0, out, grid=PLANE, says=["axis 0", f"(0, {width})"])
    trial.faults(shift, image, 0, 0, out[:, :-1], grid=PLANE, says=["axis 1 of `out`"])
    trial.agrees(shift, image, -height, -width, out, grid=PLANE)


def fetch(array, index):
    return array[index]


def fault_in_one_way(x, way, bad, out):
    i = mc.global_id(0)
    a = x[i]
    out[0, i] = 1
    wrong = i == bad
    if way == 0:
        assert not wrong
    elif way == 1:
        assert not wrong, f"item {i} holds {a}"
    elif way == 2 and wrong:
        raise ValueError('a "quoted" 100% {reason}\\')
    elif way == 3 and wrong:
        raise RuntimeError
    elif way == 4:
        a = a // (i - bad)
    elif way == 5:
        a = a % np.int32(i - bad)
    elif way == 6:
        a = 7 // (i - bad) + a
    elif way == 7:
        a = a ** (-1 if wrong else 2)
    elif way == 8:
        a = fetch(x, i + 1000 * wrong)
    elif way == 9:
        window = mc.local(4, np.int32)
        window[3 + wrong] = a
        a = window[i % 4]
    elif way == 10:
        a = x[2:6][3 + wrong]
    elif way == 11:
        a = (a, a + 1)[1 + wrong]
    elif way == 12:
        for k in range(0, 3, 1 - wrong):
            a += k
    elif way == 13:
        a += 1 << (3 - 4 * wrong)
    elif way == 14:
        mc.atomic_add(out, (2, i + 1000 * wrong), 1)
    elif way == 15:
        _ = x[i - 1000 * wrong]
    out[1, i] = a


MESSAGES = [
    ["assert not wrong"],
    ["item {bad} holds 5"],
    ["ValueError", 'a "quoted" 100% {{reason}}\\\n'],
    ["RuntimeError"],
    ["zero", "a // (i - bad)"],
    ["zero", "a % np.int32(i - bad)"],
    ["zero", "7 // (i - bad)"],
    ["negative"],
    ["a = fetch(x, i + 1000 * wrong)", "return array[index]", "in fetch"],
    ["index 4 ", "`window`", "(4,)"],
    ["index 4 ", "(4,)"],
    ["(a, a + 1)[1 + wrong]"],
    ["zero", "range(0, 3, 1 - wrong)"],
    ["negative"],
    ["axis 1 of `out`"],
    ["`x`"],
]


@case()
def every_kind(trial):
    x = np.full(LINE, 5, np.int32)
    for way, texts in enumerate(MESSAGES):
        bad, out = way * 13, blank((3, LINE))
        says = [text.format(bad=bad) for text in texts]
        trial.faults(fault_in_one_way, x, way, bad, out, grid=LINE, item=bad, says=says)
        # The item's store before its fault stays, and the one after it never happens.
        trial.same(out[:2, bad], [1, 77])
        trial.agrees(fault_in_one_way, x, way, -1, out, grid=LINE)


def search(a, out):
    i = mc.global_id(0)
    k = i
    while a[k] != 5:
        k += 1
    out[i] = k


def spin(a, out):
    i = mc.global_id(0)
    k = 0
    while True:
        out[i] += a[k]
        k += 1


def count_very_far(a, out):
    i = mc.global_id(0)
    total = np.int32(0)
    for k in range(2**60):
        total += a[k]
    out[i] = total


@case()
def loops_end_at_a_fault(trial):
    for kernel in (search, spin, count_very_far):
        trial.faults(kernel, between(0, 5, LINE), blank(LINE), grid=LINE, says=[f"index {LINE} ", "`a`"])


def sum_rows(a, n, out):
    i = mc.global_id(0)
    total = np.int32(0)
    for k in range(n):
        total += a[i, k]
        out[i] = total


@case()
def loops_run_until_their_fault(trial):
    a, out = between(1, 9, (1, 37)), blank(1)
    trial.faults(sum_rows, a, 38, out, grid=1, item=0, says=["index 37 ", "axis 1"])
    trial.same(out, a.sum())
    a, out = between(1, 9, (LINE, 37)), blank(LINE)
    trial.faults(sum_rows, a, 38, out, grid=LINE, says=["index 37 ", "axis 1"])
    trial.faults(sum_rows, a[:-1], 37, out, grid=LINE, item=LINE - 1, says=["axis 0"])
    trial.agrees(sum_rows, a, 37, blank(LINE), grid=LINE)


def fault_in_a_volume(where, out):
    z, y, x = mc.global_id(0), mc.global_id(1), mc.global_id(2)
    assert (z, y, x) != where
    out[z, y, x] = 1


@case()
def the_item_is_named_on_three_axes(trial):
    for where in ((0, 0, 0), (1, 4, 65), (2, 5, 69)):
        trial.faults(fault_in_a_volume, where, blank((3, 6, 70)), grid=(3, 6, 70), item=where)


def all_fault(out):
    out[mc.global_id(0) + 1] = 1


@case()
def a_fault_ends_a_large_launch(trial):
    out = blank(1)
    trial.faults(all_fault, out, grid=2**24, says=["`out`"])
    trial.same(out, 77)
