"""Cases that are known to fail on some devices. One that passes there fails the run, so that this list stays true."""

from __future__ import annotations

from dataclasses import dataclass

import manycore as mc


@dataclass(frozen=True)
class KnownFailure:
    case: str
    backend: str
    platform: str  # a part of the platform's name
    reason: str


KNOWN_FAILURES: list[KnownFailure] = []


def reason(case: str, device: mc.Device) -> str | None:
    for known in KNOWN_FAILURES:
        if (known.case, known.backend) == (case, device.backend) and known.platform in device.platform.name:
            return known.reason
    return None
