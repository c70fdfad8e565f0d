"""Tuning, with its clocks wound down so that it happens at once. No test depends on which schedule wins."""

import itertools
import math
import os
import signal
import textwrap

import numpy as np
import pytest

import manycore as mc
from manycore.backends.cpu.tuning import duel, helper, session, slices, tuner, watched
from manycore.compiler.schedules.ranking import next_to_time
from manycore.compiler.schedules.schedule import Schedule

HASTE = """
from manycore.backends.cpu.tuning import helper, session, tuner, watched
watched.UNWATCHED_SECONDS = tuner.START = 0
session.LAST_NEW_SCHEDULE = session.LAST_ORDER = session.END = float("inf")

@mc.kernel
def count(visits, n):
    for _ in range(n):
        visits[mc.global_id(0)] += 1

visits = np.zeros(100_000, np.int64)
while not (helper._helper and helper._helper.order):
    count(visits, 3, grid=len(visits))
worker = helper._helper.process
"""


def wave(x, n, step, visits, out):
    i = mc.global_id(0)
    total = np.float32(0)
    for k in range(n):
        total += math.sin(x[i] * k) / (1 + x[(i + k) % len(x)])
    out[i] = total + step
    visits[i] += 1


class Launches:
    def __init__(self, size=20_011, **options):
        self.kernel, self.count = mc.kernel(wave, **options), 0
        self.x = np.random.default_rng(0).random(size, np.float32)
        self.visits, self.out = np.zeros(size, np.int32), np.zeros(size, np.float32)

    def __call__(self, n=6, step=0):
        self.kernel(self.x, n, step, self.visits, self.out, grid=len(self.x))
        self.count += 1
        return self.out.tobytes()

    @property
    def tuner(self):
        (plans,) = self.kernel._plans.values()
        return plans[0].kernel.executable.tuner

    def until(self, is_done, steps=(0,), **keywords):
        """Launches, and checks that each gives the bits of the first compile and runs each work-item once."""
        with mc.settings.override(tune=False):
            wanted = {step: self(step=step, **keywords) for step in steps}
        for step in itertools.islice(itertools.cycle(steps), 10**6):
            assert self(step=step, **keywords) == wanted[step]
            if is_done():
                break
        assert is_done()
        assert (self.visits == self.count).all()

    def settle(self, sessions=1, **keywords):
        self.until(lambda: self.tuner and self.tuner.sessions >= sessions, **keywords)


@pytest.fixture(autouse=True)
def hasty(monkeypatch, fresh_cache):
    """A session starts at once, ends after three candidates, and each of those wins."""
    place_order = session.Session._place_order

    def place_few(self, run):
        self.is_exhausted |= len(self.request.times) >= 3
        place_order(self, run)

    monkeypatch.setattr(watched, "UNWATCHED_SECONDS", 0)
    monkeypatch.setattr(tuner, "START", 0)
    monkeypatch.setattr(duel, "_ENOUGH_SECONDS", 0)
    monkeypatch.setattr(session.Session, "_place_order", place_few)
    for name in ("LAST_NEW_SCHEDULE", "LAST_ORDER", "END", "_MARGIN"):
        monkeypatch.setattr(session, name, math.inf)
    yield
    helper.dismiss()


@pytest.mark.parametrize("is_sliced", [False, True])
def test_results_keep_their_bits_and_no_item_runs_twice(monkeypatch, is_sliced):
    if is_sliced:
        monkeypatch.setattr(slices, "_LONG_SECONDS", 0)
        monkeypatch.setattr(slices, "_SLICE_SECONDS", 1e-9)
    launches = Launches()
    launches.settle()
    (text,) = launches.kernel.inspect(launches.x, 6, 0, launches.visits, launches.out, grid=9).tuned
    assert str(Schedule.parse(text)) == text
    assert not helper._helper


def test_other_sizes_and_integers_run_other_code():
    launches = Launches()
    launches.settle()
    launches.settle(sessions=2, n=3)
    short, expected = launches.x[:777], np.zeros(777, np.float32)
    mc.kernel(wave)(short, 6, 0, np.zeros(777, np.int32), expected, grid=777, device="cpu")
    launches.kernel(short, 6, 0, launches.visits[:777], launches.out[:777], grid=777)
    np.testing.assert_array_equal(launches.out[:777], expected)


def test_an_integer_that_takes_turns_is_no_constant():
    launches = Launches()
    launches.settle(steps=(1000, 2000))
    values = [value for _, value in launches.tuner.winners[0].known]
    assert 6 in values and 1000 not in values and 2000 not in values


def test_a_later_kernel_finds_the_winner_on_disk(monkeypatch):
    first, second = Launches(), Launches()
    first.settle()
    monkeypatch.setattr(helper, "attend", lambda order: pytest.fail("it compiles again"))
    second.until(lambda: second.tuner)
    assert [each.binary for each in second.tuner.winners] == [each.binary for each in first.tuner.winners]


def test_tuning_costs_no_more_than_the_kernel_has_run(monkeypatch):
    launches, attend, orders = Launches(), helper.attend, {}

    def noting(order):
        orders.setdefault(order, (launches.tuner.session.spent, launches.tuner.run))
        attend(order)

    monkeypatch.setattr(helper, "attend", noting)
    launches.settle()
    assert len(orders) >= 3 and all(spent <= run for spent, run in orders.values())


@pytest.mark.parametrize(("setting", "fastmath"), [({"tune": False}, False), ({"deterministic": True}, True)])
def test_settings_that_keep_the_first_compile(setting, fastmath):
    launches = Launches(fastmath=fastmath)
    with mc.settings.override(**setting):
        first = launches()
        assert all(launches() == first for _ in range(50))
        assert not launches.tuner or not launches.tuner.looks
    while not (launches.tuner and launches.tuner.sessions):
        launches()
    with mc.settings.override(**setting):
        assert launches() == first


def test_a_kernel_whose_bits_depend_on_the_order_is_not_tuned():
    @mc.kernel
    def total(x, out):
        mc.atomic_add(out, 0, x[mc.global_id(0)])

    for _ in range(5):
        total(np.ones(10**6), np.zeros(1), grid=10**6)
    ((plan,),) = total._plans.values()
    assert not plan.kernel.executable.is_licensed


def test_a_fault_during_a_duel_is_raised():
    launches = Launches()
    launches.until(lambda: launches.tuner and launches.tuner.session and launches.tuner.session.duel)
    with pytest.raises(mc.KernelError, match="index 20000 is out of range"):
        launches.kernel(launches.x, 6, 0, launches.visits[:20_000].copy(), launches.out, grid=20_001)
    launches.settle()


@pytest.mark.parametrize("script", ["raise SystemExit", "import os, time; os.write(0, bytes(9)); time.sleep(99)"])
def test_a_broken_helper_fails_no_launch(monkeypatch, script):
    monkeypatch.setattr(helper, "_SCRIPT", script)
    launches = Launches()
    launches.settle()
    assert not launches.tuner.winners and not helper._helper


@pytest.mark.extended
@pytest.mark.parametrize("ending", ["pass", "raise KeyboardInterrupt"])
def test_the_helper_ends_with_the_process(python, ending):
    done = python(HASTE + f"print(worker.pid)\n{ending}", check=False)
    with pytest.raises(ProcessLookupError):
        os.kill(int(done.stdout), 0)
    assert "Warning" not in done.stderr and (done.returncode == 0) == (ending == "pass")


@pytest.mark.extended
def test_a_forked_child_tunes_by_itself(python):
    script = """
        import os, sys
        child = os.fork()
        (plans,) = count._plans.values()
        own, before, launches = plans[0].kernel.executable.tuner, visits[0], 0
        while not (own.sessions or own.session.request.times):
            count(visits, 3, grid=len(visits))
            launches += 1
        assert (visits == before + 3 * launches).all() and own.sessions < 2
        assert (helper._helper.process is worker) == bool(child)
        sys.exit(child and os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    python(HASTE + textwrap.dedent(script))


@pytest.mark.extended
def test_a_child_tunes_though_another_thread_was_being_watched_at_the_fork(python):
    script = """
        import os, sys, threading
        inside, forked, consult = threading.Event(), threading.Event(), watched.Watched.consult
        watched.Watched.consult = lambda *arguments: inside.set() or not forked.wait()
        def launch_until(is_done):
            for _ in range(10_000):
                count(visits, 3, grid=len(visits))
                if is_done():
                    return 0
            return 1
        threading.Thread(target=launch_until, args=[forked.is_set]).start()
        inside.wait()
        if child := os.fork():
            forked.set()
            sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        watched.Watched.consult = consult
        sys.exit(launch_until(lambda: helper._helper))
    """
    python(HASTE + textwrap.dedent(script))


@pytest.mark.extended
def test_a_helper_that_has_gone_raises_no_sigpipe(python):
    script = """
        import signal
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        while helper._helper.order:
            count(visits, 3, grid=len(visits))
        worker.kill(), worker.wait()
        while not helper._helper or helper._helper.process is worker:
            count(visits, 3, grid=len(visits))
    """
    python(HASTE + textwrap.dedent(script))


@pytest.mark.parametrize("kind", [TimeoutError, RuntimeError])
def test_what_a_signal_handler_raises_during_tuning_gets_through(monkeypatch, kind):
    def handler(number, frame):
        raise kind

    launches, before = Launches(), signal.signal(signal.SIGUSR1, handler)
    try:
        with monkeypatch.context() as patch, pytest.raises(kind):
            patch.setattr(helper, "wait", lambda *arguments: signal.raise_signal(signal.SIGUSR1))
            for _ in range(10_000):
                launches()
    finally:
        signal.signal(signal.SIGUSR1, before)
    launches.visits[:] = launches.count
    launches.settle()
    assert launches.tuner.winners


def test_the_search_follows_the_times_where_prices_mislead():
    prices = {Schedule(width, columns=columns): width for width in (1, 4, 8, 16) for columns in (1, 2, 4)}
    times = {}
    while schedule := next_to_time({each: price**0.2 for each, price in prices.items()}, times):
        times[schedule] = 1 / schedule.width + 0.01 * schedule.columns
    assert min(times, key=times.get).width == 16 and len(times) < len(prices)
