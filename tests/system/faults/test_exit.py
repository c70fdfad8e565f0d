import pytest

# Gives daemon threads time to go on after Python has abandoned them.
SLOW_END = """
    class Slow:
        def __del__(self, sleep=time.sleep):
            sleep(0.3)
    sys.modules["slow"] = Slow()
"""


@pytest.mark.parametrize(("grid", "rounds"), [(2**46, 1), (1000, 2**62)], ids=["many items", "long items"])
def test_a_daemon_threads_launch_is_stopped_before_python_ends(script, grid, rounds):
    program = script(f"""
        @mc.kernel
        def churn(counts, rounds):
            for _ in range(rounds):
                counts[1] = mc.atomic_add(counts, 0, 1)

        def work():
            churn(counts, {rounds}, grid={grid})
            print("a launch that was stopped has returned")

        class Last:
            def __del__(self, sleep=time.sleep, write=os.write):
                before = self.counts[0]
                sleep(0.3)
                write(1, b"stopped" if self.counts[0] == before else b"running")

        counts = np.zeros(2, np.int64)
        sys.modules["last"] = Last()
        sys.modules["last"].counts = counts
        add(1, mc.zeros(1, np.int32, device="cpu"), grid=2, stream=mc.Stream("cpu"))  # an error is owed too
        daemon(work)
        until(lambda: counts[0])
    """)
    status, output, errors = program.run(MANYCORE_NUM_THREADS="4")
    assert (status, output) == (1, "stopped") and "Traceback" not in errors


def test_daemon_threads_that_compile_launch_and_copy(script, device):
    program = script(f"""
    def compile_for_ever():
        for step in range(os.getpid() * 1000, 2**31):
            counts[0] += added(step, sys.argv[1])

    def launch_for_ever():
        with mc.Stream(sys.argv[1]):
            while True:
                x = mc.zeros(100 if sys.argv[1] == "debug" else 100_000, np.int32)
                add(1, x, grid=x.size)
                counts[1] += int(x.numpy()[0])

    counts = [0, 0]
    daemon(compile_for_ever), daemon(launch_for_ever), daemon(launch_for_ever)
    until(lambda: all(counts))
    {SLOW_END}""")
    assert program.run(device) == (0, "", "")


def test_later_exit_handlers_may_launch_and_join_their_threads(script):
    program = script("""
        def work():
            while not is_ending.is_set():
                assert added(3)
            print("joined")

        def last():
            is_ending.set()
            thread.join()
            adder(1)(x, grid=2, stream=stream)

        is_ending, stream, x = threading.Event(), mc.Stream("cpu"), mc.zeros(1, np.int32, device="cpu")
        add(1, x, grid=1, stream=stream)
        thread = daemon(work)
    """)
    program.path.write_text("import atexit\natexit.register(lambda: last())\n" + program.path.read_text())
    status, output, errors = program.run()
    assert (status, output) == (1, "joined") and errors.count("index 1 is out of range") == 1


def test_a_finalizer_may_use_a_stream_after_threads_have_ended(script):
    program = script("""
        class Last:
            def __init__(self):
                self.add, self.stream, self.x = add, mc.Stream("cpu"), mc.zeros(10**6, np.int32, device="cpu")
                self.launch()

            def launch(self):
                self.add(1, self.x, grid=10**6, stream=self.stream)
                self.stream.synchronize()

            def __del__(self, write=os.write):
                self.launch()
                write(1, b"done")

        sys.modules["last"] = Last()
    """)
    assert program.run() == (0, "done", "")


def test_queued_work_is_finished(script, tmp_path):
    program = script("""
        x = mc.from_dlpack(np.memmap(sys.argv[1], np.int32, "w+", shape=10**6))
        stream = mc.Stream("cpu")
        for _ in range(200):
            add(1, x, grid=x.size, stream=stream)
    """)
    assert program.run(tmp_path / "out") == (0, "", "")
    assert (tmp_path / "out").read_bytes() == (200).to_bytes(4, "little") * 10**6


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("pass", 1),
        ("sys.exit(0)", 1),
        ("stream.context.on_error = lambda error: 1 / 0", 1),
        ("stream.context.on_error = lambda error: None", 0),
        ("try: mc.synchronize()\n        except mc.KernelError: pass", 0),
    ],
    ids=["unread", "exit", "handler raises", "handled", "caught"],
)
def test_a_fault_that_nobody_read_fails_the_process(script, device, ending, status):
    program = script(f"""
        atexit.register(print, "flushed")
        stream = mc.Stream(sys.argv[1])
        add(1, mc.empty(1, np.int32, device=sys.argv[1])[:0], grid=1, stream=stream)
        {ending}
    """)
    assert program.run(device)[:2] == (status, "flushed")
