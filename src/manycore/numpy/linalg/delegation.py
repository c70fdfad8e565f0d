"""The factorisations that NumPy makes directly. On the CPU so few matrices would go to its LAPACK in any case."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from manycore.numpy.delegation import Rule
from manycore.numpy.linalg import factorizations as ours
from manycore.numpy.linalg.stacks import LEAST_ON_CPU
from manycore.runtime.traces.shortcuts import VIEWS


def _named(kind: Any, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any) -> Any:
        found = function(*args)
        return kind(*found) if isinstance(found, tuple) else found

    return call


def _as_complex(x: Any) -> Any:
    return x.astype(np.result_type(x, 1j), copy=False)


_Lapack = functools.partial(Rule, limit=LEAST_ON_CPU - 1, computes=True)

RULES = {
    "cholesky": _Lapack(np.linalg.cholesky, "x upper="),
    "det": _Lapack(np.linalg.det, "x"),
    "slogdet": _Lapack(_named(ours.SlogdetResult, np.linalg.slogdet), "x"),
    "inv": _Lapack(np.linalg.inv, "x"),
    "solve": _Lapack(np.linalg.solve, "x1 x2", allows=lambda *x: all(0 < getattr(each, "ndim", 0) < 4 for each in x)),
    "qr": _Lapack(_named(ours.QRResult, np.linalg.qr), "x mode", allows=lambda x, mode: mode in ours.QR_MODES),
    "eigh": _Lapack(_named(ours.EighResult, np.linalg.eigh), "x UPLO"),
    "eigvalsh": _Lapack(np.linalg.eigvalsh, "x UPLO"),
    "svd": _Lapack(_named(ours.SVDResult, np.linalg.svd), "x full_matrices compute_uv"),
    "eig": _Lapack(lambda x: ours.EigResult(*map(_as_complex, np.linalg.eig(x))), "x"),
    "eigvals": _Lapack(lambda x: _as_complex(np.linalg.eigvals(x)), "x"),
    "lstsq": _Lapack(lambda a, b: (*(found := np.linalg.lstsq(a, b))[:2], int(found[2]), found[3]), "a b"),
    "diagonal": Rule(np.linalg.diagonal, "x offset=", mode=VIEWS),
}
