"""The libraries that make a call, and the check that their results agree."""

import functools
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

import manycore as mc
import manycore.numpy as xp
from benchmarks.namespace import inputs
from benchmarks.namespace.calls import Call
from benchmarks.namespace.inputs import Layout

INTERFACES = ("array", "ndarray", "tensor")  # the kinds of array that manycore is given
PEERS = ("NumPy", "PyTorch")
WITH_TORCH = ("tensor", "PyTorch")

# What a result may differ in, and so what is compared in its place.
_UP_TO_SIGNS = ("linalg.qr", "linalg.eigh", "linalg.svd", "linalg.eig")
_IN_ANY_ORDER = ("linalg.eigvals", "unique_values")
_UNSET = ("empty", "empty_like")


def _assigned(array: Any, key: Any, values: Any) -> Any:
    array = array + 0
    array[key] = values
    return array


def _added(library: Any, array: Any, key: Any, values: Any) -> Any:
    array = array + 0
    library.add.at(array, key, values)
    return array


@functools.lru_cache(5 * len(inputs.OPERANDS))
def _operand(side: str, name: str, layout: Layout) -> Any:
    array = inputs.stored(name, layout)
    if side in WITH_TORCH:
        import torch

        array = torch.tensor(array)
    elif side == "array":
        array = mc.asarray(array, device=mc.current_device())
    elif side == "exact" and array.dtype.kind in "fc":
        array = array.astype(np.promote_types(array.dtype, np.float64))
    return layout.viewed(array)


def prepare(call: Call, layout: Layout, side: str) -> Callable[[], Any]:
    """A side is an interface, a peer, or "exact" for NumPy on wider floats."""
    text = call.in_torch if side == "PyTorch" else call.text
    library = __import__("torch") if side == "PyTorch" else xp if side in INTERFACES else np
    names = {name: _operand(side, name, layout) for name in inputs.OPERANDS if re.search(rf"\b{name}\b", text)}
    names |= {"xp": library, "axis": layout.axis, "size": layout.size, "side": math.isqrt(layout.size)}
    return eval(f"lambda: {text}", names | {"assigned": _assigned, "added": _added})


def _parts(name: str, result: Any) -> list[np.ndarray]:
    if name in ("linalg.lstsq", "linalg.eig"):
        result = result[:1]
    parts = result if isinstance(result, tuple | list) else [result]
    parts = [each.resolve_conj() if hasattr(each, "resolve_conj") else each for each in parts]
    parts = [np.asarray(each.numpy() if hasattr(each, "numpy") else each) for each in parts]
    if name in _UNSET:
        return [np.zeros(each.shape) for each in parts]
    if name in _IN_ANY_ORDER or name == "linalg.eig":
        return [np.sort(each.real) for each in parts]
    return [abs(each) for each in parts] if name in _UP_TO_SIGNS else parts


def _is_near(found: np.ndarray, wanted: np.ndarray, tolerance: float) -> bool:
    if found.shape != wanted.shape:
        return False
    if np.array_equal(found, wanted):
        return True
    if wanted.dtype.kind not in "fc":
        return False
    scale = float(abs(wanted).max(where=np.isfinite(wanted), initial=0))
    wanted = wanted.astype(found.dtype) if found.dtype == np.float16 else wanted
    return np.allclose(found, wanted, rtol=0, atol=tolerance * scale, equal_nan=True)


def agree(name: str, found: Any, wanted: Any) -> bool:
    """Integers must be equal, and floats within a share of the largest."""
    ours, theirs = _parts(name, found), _parts(name, wanted)
    tolerance = 2e-2 if name in _UP_TO_SIGNS else 2e-3
    return len(ours) == len(theirs) and all(_is_near(*pair, tolerance) for pair in zip(ours, theirs, strict=True))
