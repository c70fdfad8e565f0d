"""Operations that the maths functions need and kernels don't have. The front end knows them by identity."""

from typing import Any


def mul_add(a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once or twice, whichever the device does faster."""
    return a * b + c
