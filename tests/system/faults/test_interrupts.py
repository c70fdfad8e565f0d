"""tests/unit/backends/cpu/test_thread_pool.py has Ctrl-C in a launch on the default stream."""

import signal

import pytest

ENDLESS_ON_A_STREAM = """
    flag, stream = mc.zeros(2, np.int32, device="cpu"), mc.Stream("cpu")
    view = np.asarray(flag)

    def press_ctrl_c():
        until(lambda: view[1])
        time.sleep(0.3)
        signal.raise_signal(signal.SIGINT)

    spin(flag, grid=100, stream=stream)
    daemon(press_ctrl_c)
"""


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("stream.synchronize()", -signal.SIGINT),
        ("until(lambda: False)", -signal.SIGINT),
        ("try: stream.record().synchronize()\n    except KeyboardInterrupt: sys.exit(3)", 3),
        ("pass  # it comes during the wait at exit", 1),
    ],
    ids=["in a wait", "elsewhere", "caught", "at exit"],
)
def test_one_ctrl_c_ends_a_process_with_endless_work_queued(script, ending, status):
    assert script(f"{ENDLESS_ON_A_STREAM}    {ending}").run()[0] == status


def test_a_stream_goes_on_after_ctrl_c_in_a_wait(script):
    program = script(f"""{ENDLESS_ON_A_STREAM}
    try:
        stream.synchronize()
    except KeyboardInterrupt:
        view[0] = 1
    stream.synchronize()
    print(view[1])
    """)
    assert program.run() == (0, "100", "")


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="it needs a timer's signal")
def test_interrupts_at_any_point_leave_streams_and_pools_working(script):
    program = script("""
        import random

        def interrupt(*_):
            if is_armed:
                raise KeyboardInterrupt

        def work():
            x, y = mc.zeros(1000, np.int32), np.zeros(1000, np.int32)
            add(1, x, grid=1000, stream=first)
            add(2, x, grid=1000, stream=second)
            add(3, y, grid=1000, stream=first)
            return set((x.numpy() + y).tolist())

        mc.set_device("cpu")
        first, second, is_armed, interrupts = mc.Stream(), mc.Stream(), False, 0
        signal.signal(signal.SIGALRM, interrupt)
        sys.unraisablehook = lambda _: None  # Python drops an interrupt that strikes a finalizer
        work()
        sys.modules["manycore.compiler.frontend"].translate = None  # no interrupt may lose what was compiled
        random.seed(0)
        while interrupts < 3000:
            try:
                is_armed = True
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-6, 3e-4))
                assert work() == {6}
                is_armed = False
            except KeyboardInterrupt:
                is_armed = False
                interrupts += 1
        mc.synchronize()
        daemon(lambda: print(work())).join()
    """)
    assert program.run() == (0, "{6}", "")


EACH_POINT = """
    import gc, itertools, weakref

    def strike(point, action):
        '''Interrupts it at one of the places where Python looks for signals. False if it has fewer.'''
        places = itertools.count()

        def watch(frame, event, _):
            if event in ("call", "c_return") and frame.f_code is not strike.__code__ and next(places) == point:
                raise KeyboardInterrupt

        try:
            sys.setprofile(watch)
            action()
        except KeyboardInterrupt:
            pass
        finally:
            sys.setprofile(None)
        return next(places) > point

    def stall():
        '''Holds the stream up for a moment, or until what it returns is called.'''
        flag = mc.zeros(2, np.int32)
        view = np.asarray(flag)
        spin(flag, grid=1, stream=stream)
        timer = threading.Timer(0.02, view.fill, [1])
        timer.start()
        return lambda: (view.fill(1), timer.cancel(), stream.synchronize())

    mc.set_device("cpu")
    stream, memory = mc.Stream(), np.zeros(8, np.int32)
    sys.unraisablehook = lambda _: None
    gc.freeze()
"""


@pytest.mark.parametrize(
    ("before", "action"),
    [
        ("", "add(1, arrays[0], grid=8, stream=stream)"),
        ("arrays[0] = mc.from_dlpack(arrays[0]); add(1, arrays[0], grid=8, stream=stream)", "arrays.clear()"),
    ],
    ids=["launch", "drop"],
)
def test_an_interrupt_frees_no_host_array_that_queued_work_will_write(script, before, action):
    program = script(
        EACH_POINT
        + f"""
    add(1, memory, grid=8, stream=stream)
    for point in itertools.count():
        arrays, resume = [memory[:]], stall()
        array = weakref.ref(arrays[0])
        {before}
        has_struck = strike(point, lambda: {action})
        arrays.clear()
        gc.collect()
        is_freed, then = array() is None, memory.copy()
        resume()
        assert not is_freed or (memory == then).all(), point
        if not has_struck:
            break
    print(point > 0)
    """
    )
    assert program.run() == (0, "True", "")


@pytest.mark.parametrize("action", ["mc.copy(x, ones, stream)", "fill(x, grid=8, group=1, stream=stream)"])
def test_work_that_an_interrupt_leaves_queued_is_waited_for(script, action):
    program = script(
        EACH_POINT
        + f"""
    source = "void fill(int *x) {{ x[0] = 1; }}"
    ones, fill = mc.asarray(np.ones(8, np.int32)), mc.Program(source, "c").kernel("fill")
    fill(ones, grid=8, group=1, stream=stream)
    for point in itertools.count():
        x, resume = mc.zeros(8, np.int32), stall()
        has_struck = strike(point, lambda: {action})
        first = x.numpy()
        resume()
        assert (x.numpy() == first).all(), point
        if not has_struck:
            break
    print(point > 0, first[0])
    """
    )
    assert program.run() == (0, "True 1", "")
