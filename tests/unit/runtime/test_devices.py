import asyncio
import os
import threading

import numpy as np
import pytest

import manycore as mc


@mc.kernel
def put(out, value):
    out[mc.global_id(0)] = value


@pytest.mark.extended
def test_back_ends_have_devices_or_a_reason():
    backends = {backend.name: backend for backend in mc.backends()}
    assert {"cpu", "debug", "cuda", "hip", "opencl", "vulkan", "metal", "d3d12", "level_zero"} <= set(backends)
    for name, backend in backends.items():
        assert backend.available == (mc.device_count(name) > 0) == (backend.reason is None)
    assert [device for platform in mc.platforms() for device in platform.devices()] == mc.devices()


def test_a_device_is_one_object(device):
    assert mc.device(str(device)) is mc.device(device) is device
    assert device in mc.devices(device.kind, device.backend) and device in device.platform.devices(device.kind)
    assert mc.Platform.from_native(device.platform.native) is device.platform
    assert device in device.platform.default_context.devices
    assert all(device.has(feature) for feature in device.features)
    assert 0 < device.memory_info().total == device.limits.memory


@pytest.mark.parametrize(
    "spec", ["", "CPU", "cpu:1", "cpu:-1", "cpu:", "cpu:x", "cpu:²", "hip:99", "cpu:" + "9" * 5000, 0, None]
)
def test_a_bad_spec_lists_what_exists(spec):
    with pytest.raises(mc.DeviceError, match=r"The devices are cpu \("):
        mc.device(spec)


def test_unknown_names_are_errors():
    cpu = mc.device("cpu")
    for act in (cpu.has, cpu.platform.has, mc.devices, mc.device_count, mc.Platform.from_native):
        with pytest.raises(mc.DeviceError, match="abacus"):
            act("abacus")


def test_selecting(lazy):
    assert mc.select_device(lambda device: device.name == "Lazy 1") is mc.device("lazy:1")
    assert mc.devices("accelerator", "lazy") == lazy.platform.devices()
    assert mc.Platform.from_native(7) is lazy.platform
    assert lazy.platform.has("float64") and not lazy.platform.has("atomics64")
    with pytest.raises(mc.DeviceError, match="rejects"):
        mc.select_device(lambda device: -1)
    assert not mc.current_device().software and not lazy.log


def test_refresh_finds_more_and_keeps_objects(lazy):
    before, context = mc.platforms(), lazy.platform.default_context
    lazy._driver.count = 3
    assert mc.device_count("lazy") == 2
    assert mc.platforms(refresh=True) == before
    assert mc.devices(backend="lazy")[0] is lazy and mc.device("lazy:2") in context.devices


def test_the_current_device_is_per_thread_and_task(lazy):
    default, seen = mc.current_device(), []

    async def task(spec):
        mc.set_device(spec)
        await asyncio.sleep(0)
        seen.append(str(mc.current_device()))

    async def both():
        await asyncio.gather(task("debug" if mc.device_count("debug") else "cpu"), task("lazy:1"))

    with lazy:
        thread = threading.Thread(target=lambda: seen.append(mc.current_device()))
        thread.start()
        thread.join()
        asyncio.run(both())
        assert mc.current_device() is mc.empty(1).device is lazy
    assert seen[0] is default is mc.current_device() and seen[1] != seen[2] == "lazy:1"


def test_racing_threads_open_a_device_once(lazy):
    line = threading.Barrier(8)
    threads = [threading.Thread(target=lambda: (line.wait(), mc.empty(1, device=lazy))) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert lazy.log.count(("open",)) == 1


def test_bad_contexts(lazy):
    for devices, message in (([], "at least one"), ([lazy, "cpu"], "one platform")):
        with pytest.raises(mc.DeviceError, match=message):
            mc.Context(devices)
    with pytest.raises(mc.DeviceError, match="not one of"):
        mc.Stream("lazy:1", mc.Context([lazy]))
    with pytest.raises(mc.DeviceError, match="on_error"):
        mc.Context([lazy], on_error=3)


def test_closing_frees_programs_and_memory_before_the_driver(lazy):
    context = lazy.platform.default_context
    array = mc.empty(4, device=lazy)
    put(array, 1.0, grid=5)
    lazy.log.clear()
    with pytest.raises(mc.KernelError):
        context.close()
    assert [entry[0] for entry in lazy.log] == ["record", "close queue", "unload", "release", "close device"]
    context.close()
    assert mc.full(1, 2, device=lazy).item() == 2 and lazy.platform.default_context is not context


def test_a_closed_context_refuses_work_and_leaves_the_device_usable(device):
    context = mc.Context([device])
    stream, survivor = mc.Stream(context=context), mc.zeros(4, np.int32, device=device)
    with stream:
        array = mc.empty(4, np.int32)
        put(array, 1, grid=4)
        put(survivor, 1, grid=4)
    put(array, 1, grid=4)
    used = device.memory_info().used
    context.close()
    assert device.memory_info().used < used
    for act in (
        array.numpy,
        stream.synchronize,
        stream.record,
        context.release_programs,
        lambda: array.fill(0),
        lambda: np.asarray(array),
        lambda: put(array, 1, grid=4),
        lambda: put(survivor, 1, grid=4, stream=stream),
        lambda: mc.copy(survivor, array),
        lambda: mc.Stream(context=context),
        lambda: mc.empty(1, context=context),
    ):
        with pytest.raises(mc.DeviceError, match="closed"):
            act()
    assert survivor.numpy().tolist() == [1] * 4


def test_a_context_does_not_close_under_a_host_view():
    context = mc.Context(["cpu"])
    view = np.asarray(mc.ones(4, context=context))
    with pytest.raises(mc.DeviceError, match="views"):
        context.close()
    assert view.sum() == 4
    del view
    context.close()


def test_released_kernels_load_again(lazy):
    array = mc.empty(1, np.int32, device=lazy)
    for value in range(3):
        put(array, value, grid=1)
        lazy.platform.default_context.release_programs(put)
        assert array.item() == value
    assert lazy.log.count(("load",)) == lazy.log.count(("unload",)) == 3


KERNEL = """
        @mc.kernel
        def put(out, value):
            out[mc.global_id(0)] = value
"""


@pytest.mark.extended
def test_importing_and_host_launches_load_no_driver(python):
    script = f"""{KERNEL}
        import sys, threading
        heavy = ("llvmlite", "pyopencl", "cuda", "ml_dtypes", "logging", "manycore.compiler.frontend")
        print([name for name in heavy if name in sys.modules], threading.active_count())
        put(np.zeros(1), 1.0, grid=1)
        print([name for name in ("pyopencl", "cuda") if name in sys.modules])
    """
    assert python(script).stdout == "[] 1\n[]\n"


def test_the_environment_chooses_devices(python):
    script = """
        try:
            print(mc.current_device(), *(backend.name for backend in mc.backends() if backend.available))
        except mc.DeviceError as error:
            print(error)
    """
    assert python(script, MANYCORE_DEVICE="debug", MANYCORE_BACKENDS="cpu, debug").stdout == "debug cpu debug\n"
    assert "MANYCORE_DEVICE is wrong" in python(script, MANYCORE_DEVICE="debug", MANYCORE_BACKENDS="cpu").stdout
    assert "MANYCORE_BACKENDS is wrong" in python(script, MANYCORE_BACKENDS="cpu,abacus").stdout


def test_plug_ins_are_found_and_a_broken_one_costs_only_itself(python, tmp_path):
    (tmp_path / "plugs-1.dist-info").mkdir()
    (tmp_path / "plugs-1.dist-info/METADATA").write_text("Name: plugs\nVersion: 1\n")
    points = "[manycore.backends]\nbroken = no_such_module\ntwin = manycore.backends.cpu:driver\n"
    (tmp_path / "plugs-1.dist-info/entry_points.txt").write_text(points)
    script = """
        print(mc.backends()[-2].reason)
        print(*mc.devices(), mc.ones(2, device="twin").numpy())
    """
    reason, devices = python(script, MANYCORE_BACKENDS="broken,twin").stdout.splitlines()
    assert "no_such_module" in reason and devices == "cpu twin:0 [1. 1.]"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_a_forked_child_runs_on_the_cpu_and_is_told_why_not_elsewhere(python, device):
    script = f"""{KERNEL}
        import os, sys
        stream, out = mc.Stream("{device}"), np.zeros(100_000, np.int32)
        array = mc.empty(4, np.int32, device="{device}")
        put(out, 1, grid=out.size)
        put(array, 1, grid=4, stream=stream)
        if not os.fork():
            put(out, 2, grid=out.size)
            try:
                put(array, 2, grid=3, stream=stream)
                print(out.sum(), array.numpy())
            except mc.DeviceError as error:
                print(out.sum(), error)
            sys.exit()
        print(os.wait()[1], array.numpy())
    """
    child, parent = python(script).stdout.splitlines()
    assert parent == "0 [1 1 1 1]"
    assert child.startswith("200000 [2 2 2 1]" if device.has("host_memory") else f"200000 {device} can't be used after")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_a_forked_child_ends_with_its_status_while_the_parent_has_work_queued(python, device):
    script = f"""{KERNEL}
        import os, signal, sys
        size = 4 if "{device}" == "debug" else 2**22
        array = mc.empty(size, np.int32, device="{device}")
        for value in range(50):
            put(array, value, grid=size)
        if not (child := os.fork()):
            signal.alarm(60)
            print("flushed")
            sys.exit(3)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), array.numpy()[-1])
    """
    assert python(script).stdout.splitlines() == ["flushed", "3 49"]
