"""A launch keeps nothing alive once it is over."""

import contextlib
import gc
import weakref

import numpy as np
import pytest

import manycore as mc


def launch_and_drop(device, place, extra_items):
    """Gives weak references to everything that the launch was given."""
    table, out = place(np.arange(8, dtype=np.int32)), place(np.zeros(8, np.int32))

    def look_up(i):
        return table[i]

    @mc.kernel
    def reverse(out):
        tile = mc.shared(4, np.int32)
        tile[mc.local_id(0)] = look_up(mc.global_id(0))
        mc.barrier()
        out[mc.global_id(0)] = tile[3 - mc.local_id(0)]

    with pytest.raises(mc.KernelError) if extra_items else contextlib.nullcontext():
        reverse(out, grid=8 + extra_items, group=4, device=device)
        mc.synchronize(device)
    return {"argument": weakref.ref(out), "closure": weakref.ref(table), "kernel": weakref.ref(reverse)}


@pytest.mark.parametrize("extra_items", [0, 4], ids=["right", "faulting"])
@pytest.mark.parametrize("is_ours", [False, True], ids=["numpy", "array"])
def test_a_launch_lets_go_of_its_arrays_and_its_kernel(device, is_ours, extra_items):
    place = (lambda array: mc.asarray(array, device=device)) if is_ours else np.asarray
    references = launch_and_drop(device, place, extra_items)
    gc.collect()
    assert [name for name, reference in references.items() if reference() is not None] == []
