"""The debug device runs a kernel's own Python, so Python's tools work on it."""

import os
import runpy
import subprocess
import sys
import threading

import numpy as np
import pytest

import manycore as mc

PROGRAM = """\
import numpy as np
import manycore as mc

def doublé(value):
	return 2 * value

@mc.kernel
def mirror(x, out):
	me = mc.local_id(0)
	slots = mc.shared(4, np.int32)
	slots[me] = doublé(x[me])
	mc.barrier()
	if me == 2:
		breakpoint()
	out[me] = slots[3 - me]

out = mc.empty(4, np.int32)
mirror(mc.asarray(np.arange(4, dtype=np.int32)), out, grid=4, group=4)
print(out.device, out.numpy())
"""


def test_a_program_runs_unchanged_and_stops_at_its_breakpoint(tmp_path):
    script = tmp_path / "naïve.py"
    script.write_text(PROGRAM, encoding="utf-8-sig", newline="\r\n")
    environment = os.environ | {"MANYCORE_DEVICE": "debug", "PYTHONBREAKPOINT": "", "PYTHONUTF8": "1"}
    commands = "p ('seen', me, mc.global_id(0), int(slots[3]), sorted(locals()))\ncontinue\n"
    done = subprocess.run([sys.executable, script], input=commands, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "naïve.py(" in done.stdout and "mirror()" in done.stdout
    assert "('seen', 2, 2, 6, ['me', 'out', 'slots', 'x'])" in done.stdout
    assert done.stdout.endswith("debug [6 4 2 0]\n")


def magnitude(value):
    if value < 0:
        return -value
    return value


@mc.kernel
def traced(x):
    total = 0.0
    mc.barrier()
    if mc.local_id(0) == 1:
        total += magnitude(x[1])
    elif mc.local_id(0) == 99:
        total = 1.0
    x[mc.local_id(0)] = total


def test_a_tracer_sees_just_the_lines_that_run():
    seen = set()

    def tracer(frame, event, _):
        if frame.f_code.co_filename != __file__:
            return None
        if event == "line":
            seen.add((frame.f_code.co_name, frame.f_lineno - frame.f_code.co_firstlineno))
        return tracer

    previous = sys.gettrace(), threading.gettrace()
    sys.settrace(tracer)
    threading.settrace(tracer)
    try:
        traced(np.ones(2, np.float32), grid=2, group=2, device="debug")
    finally:
        sys.settrace(previous[0])
        threading.settrace(previous[1])
    assert {line for name, line in seen if name == "magnitude"} == {1, 3}
    lines = sorted(line for name, line in seen if name == "traced")
    assert [line - lines[0] for line in lines] == [0, 1, 2, 3, 4, 6]


@mc.kernel
def fail_between_barriers(bad, x):
    me = mc.local_id(0)
    mc.barrier()
    x[me] = 1 // (me - bad) * 0
    mc.barrier()
    x[me] = 1


@pytest.mark.parametrize("bad", [0, 3, 7])
def test_a_fault_leaves_no_thread_and_keeps_the_items_variables(bad):
    threads, x = threading.active_count(), np.zeros(8)
    with pytest.raises(mc.KernelError) as raised:
        fail_between_barriers(bad, x, grid=8, group=8, device="debug")
    assert threading.active_count() == threads
    assert not x.any()
    trace = raised.value.__cause__.__traceback__
    assert trace.tb_next is None
    assert trace.tb_frame.f_locals["me"] == bad


@pytest.mark.parametrize("item", [0, 2])
def test_an_interrupt_ends_the_launch(monkeypatch, item):
    @mc.kernel
    def pause(item, x):
        mc.barrier()
        if mc.local_id(0) == item:
            breakpoint()
        mc.barrier()
        x[0] = 1

    def interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr(sys, "breakpointhook", interrupt)
    threads = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        pause(item, np.zeros(1), grid=4, group=4, device="debug")
    assert threading.active_count() == threads


def test_long_chains_of_branches_and_terms(tmp_path):
    branches = "".join(f"    elif x[0] == {n}:\n        a = {n}\n" for n in range(2, 400))
    terms = " + ".join(["a"] * 400)
    path = tmp_path / "long.py"
    path.write_text(
        f"def long(x, out):\n    a = 0.1\n    if x[0] == 0:\n        a = x[0]\n{branches}    out[0] = {terms}\n"
    )
    out, limit = np.zeros(1), sys.getrecursionlimit()
    mc.kernel(runpy.run_path(str(path))["long"])(np.ones(1, np.float32), out, grid=1, device="debug")
    assert out[0] == sum([np.float32(0.1)] * 400)
    assert sys.getrecursionlimit() == limit


def test_a_stream_delivers_its_fault_at_the_next_wait():
    stream, x = mc.Stream("debug"), mc.zeros(8, device="debug")
    fail_between_barriers(1, x, grid=8, group=8, stream=stream)
    with pytest.raises(mc.KernelError, match="work-item"):
        stream.synchronize()
    stream.synchronize()
