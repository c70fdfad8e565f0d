"""tests/unit/runtime/test_cache.py has the entries that are damaged or swapped."""

import signal

import pytest

import manycore as mc

pytest.importorskip("resource")

# With a limit on the size of files, a write stops part of the way: by a signal that kills, or with an error.
LIMITED = """
    import resource
    sys.dont_write_bytecode = True
    if len(sys.argv) > 1:
        signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[1]))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
    print(added(7), mc.cache.info().hits)
"""


def sizes(cache):
    return {path.suffix: path.stat().st_size for path in (cache / "binaries").iterdir()}


def test_a_process_killed_in_a_write_leaves_no_entry(script, fresh_cache):
    program, folder = script(LIMITED), str(fresh_cache)
    assert program.run("SIG_DFL", MANYCORE_CACHE_DIR=folder)[0] == -signal.SIGXFSZ
    assert sizes(fresh_cache) == {".part": 500} and mc.cache.info().entries == 0
    assert [program.run(MANYCORE_CACHE_DIR=folder) for _ in range(2)] == [(0, "True 0", ""), (0, "True 1", "")]
    mc.cache.clear()
    assert sizes(fresh_cache) == {}


def test_a_full_disk_costs_only_time(script, fresh_cache):
    assert script(LIMITED).run("SIG_IGN", MANYCORE_CACHE_DIR=str(fresh_cache)) == (0, "True 0", "")
    assert sizes(fresh_cache) == {}


def test_a_c_program_on_a_full_disk_is_an_error_and_builds_later(script):
    program = script("""
        import resource
        def launch():
            x = np.zeros(1, np.int32)
            mc.Program("void put(int *x) { x[0] = 5; }", "c").kernel("put")(x, grid=1, group=1, device="cpu")
            return x[0]
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, resource.RLIM_INFINITY))
        try:
            launch()
        except mc.CompileError as error:
            print("File too large" in str(error))
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        print(launch())
    """)
    assert program.run() == (0, "True\n5", "")


def test_sixteen_processes_share_a_cold_cache(script, fresh_cache):
    program = script("""
        import manycore.compiler.targets.llvm.kernel
        print(flush=True)
        sys.stdin.read()
        first = int(sys.argv[1])
        if first % 8 == 7:
            mc.cache.clear()
        print(all(added((first + step) % 3) for step in range(3)), mc.cache.info().misses)
    """)
    processes = [program.start(number, MANYCORE_CACHE_DIR=str(fresh_cache)) for number in range(16)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
        process.stdin = None
    outcomes = [program.outcome(process) for process in processes]
    assert [(status, output[:4], errors) for status, output, errors in outcomes] == [(0, "True", "")] * 16
    assert program.run(0, MANYCORE_CACHE_DIR=str(fresh_cache))[1].startswith("True")
    assert mc.cache.info().entries == 3 and ".part" not in sizes(fresh_cache)


@pytest.mark.parametrize("home", ["", "/dev/null/home"], ids=["none", "unwritable"])
def test_no_home_folder_costs_only_the_cache(script, device, home, tmp_path):
    program = script("""
        import pwd
        for name in ("HOME", "XDG_CACHE_HOME", "MANYCORE_CACHE_DIR", "POCL_CACHE_DIR"):
            os.environ.pop(name, None)
        os.environ.update({"HOME": sys.argv[2]} if sys.argv[2] else {})
        pwd.getpwuid = {}.__getitem__
        os.chdir(sys.argv[3])
        print(added(7, sys.argv[1]), mc.cache.info().entries, mc.cache.clear(), "Cache: 0" in str(mc.info()))
    """)
    status, output, errors = program.run(device, home, tmp_path)
    assert (status, output) == (0, "True 0 None True") and "Traceback" not in errors
    assert list(tmp_path.iterdir()) == [program.path]
