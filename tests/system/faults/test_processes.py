import multiprocessing
import os

import pytest

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
QUIET = {"PYTHONWARNINGS": "ignore::DeprecationWarning"}  # of a fork beside threads


@needs_fork
def test_a_fork_while_other_threads_import_compile_and_launch(script, fresh_cache):
    program = script("""
        def compile_for_ever():
            for step in range(100, 2**31):
                assert added(step)

        def launch_for_ever():
            while True:
                add(1, big, grid=big.size, stream=stream)
                stream.synchronize()

        big, stream = mc.zeros(10**6, np.int32, device="cpu"), mc.Stream("cpu")
        daemon(compile_for_ever), daemon(launch_for_ever)
        until(lambda: "manycore.compiler.passes" in sys.modules)
        for number in range(12):
            if (child := os.fork()) == 0:
                signal.alarm(120)
                x = mc.zeros(10**6, np.int32, device="cpu")
                adder(number)(x, grid=x.size, stream=stream)
                sys.exit(not (x.numpy() == number).all())
            assert os.waitpid(child, 0)[1] == 0
    """)
    assert program.run(MANYCORE_CACHE_DIR=str(fresh_cache), MANYCORE_NUM_THREADS="3", **QUIET) == (0, "", "")


@needs_fork
def test_a_fork_waits_for_queued_launches_that_tune_their_kernel(script, fresh_cache):
    program = script("""
        x, stream = mc.zeros(10**6, np.int32, device="cpu"), mc.Stream("cpu")
        for _ in range(3000):
            add(1, x, grid=x.size, stream=stream)
        if (child := os.fork()) == 0:
            sys.exit(not (x.numpy() == 3000).all())
        assert os.waitpid(child, 0)[1] == 0
    """)
    assert program.run(MANYCORE_CACHE_DIR=str(fresh_cache), **QUIET) == (0, "", "")


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_workers_finish_their_queued_work_and_show_its_errors(script, method):
    program = script("""
        import multiprocessing

        def work(shared):
            x, stream = mc.from_dlpack(np.frombuffer(shared, np.int32)), mc.Stream("cpu")
            for _ in range(200):
                add(1, x, grid=x.size, stream=stream)
            add(0, x[:1], grid=2, stream=stream)

        if __name__ == "__main__":
            context = multiprocessing.get_context(sys.argv[1])
            shared = context.RawArray("i", 10**6)
            add(1, np.frombuffer(shared, np.int32), grid=10**6)
            worker = context.Process(target=work, args=(shared,))
            worker.start()
            worker.join()
            print(worker.exitcode, set(shared))
    """)
    status, output, errors = program.run(method, **QUIET)
    assert (status, output) == (0, "1 {201}") and errors.count("index 1 is out of range") == 1


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_worker_fails_if_its_last_thread_leaves_a_fault(script, method):
    program = script("""
        import multiprocessing

        def late(grid):
            threading.main_thread().join()
            add(1, mc.zeros(1, np.int32, device="cpu"), grid=grid, stream=stream)

        def work(grid):
            global stream
            stream = mc.Stream("cpu")
            add(1, np.zeros(1, np.int32), grid=1, stream=stream)
            threading.Thread(target=late, args=(grid,)).start()

        if __name__ == "__main__":
            for grid in (1, 2):
                worker = multiprocessing.get_context(sys.argv[1]).Process(target=work, args=(grid,))
                worker.start()
                worker.join()
                print(worker.exitcode)
    """)
    assert program.run(method, **QUIET)[:2] == (0, "0\n1")


@needs_fork
def test_only_generators_that_nobody_seeded_take_a_new_seed_in_a_child(script):
    program = script("""
        def is_inherited(generator):
            state = generator.state
            if (child := os.fork()) == 0:
                os._exit(generator.state == state)
            assert generator.state == state
            return os.waitpid(child, 0)[1] != 0

        default, restored = mc.default_generator("cpu"), mc.Generator()
        restored.state = (5, 8)
        print(*map(is_inherited, [default, mc.Generator(), mc.Generator(5), restored]))
        for seed in (5, None):
            mc.seed(seed)
            print(is_inherited(default))
    """)
    assert program.run(**QUIET) == (0, "False False True True\nTrue\nFalse", "")
