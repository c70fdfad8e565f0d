"""Decides whether two accesses to one place race.

Groups run one after another, and nothing orders one group against the next. Within a group, a barrier orders all that
comes before it against all that comes after.
"""

from __future__ import annotations

from dataclasses import dataclass
from types import CodeType

from manycore.interpreter.views import AccessKind


@dataclass(slots=True)
class Access:
    kind: AccessKind
    item: tuple[int, ...]
    group: int
    barriers: int  # how many its group had passed
    stored: bytes | None  # by a plain write
    code: CodeType
    instruction: int


def record(history: list[Access], access: Access) -> Access | None:
    """Adds `access` to the history of one place, or returns the earlier access that it races with.

    The history stays short: an access is kept only if a later one could race with it and with no other that is kept.
    """
    for earlier in history:
        if _may_overlap(earlier, access) and _conflict(earlier, access):
            return earlier

    alike = [earlier for earlier in history if earlier.kind == access.kind]
    if any(earlier.group != access.group for earlier in alike):
        return None
    current = [earlier for earlier in alike if earlier.barriers == access.barriers]
    if len(current) < 2 and not any(one.item == access.item and one.stored == access.stored for one in current):
        history.append(access)
    # Behind a barrier, an access matters only to later groups. For them, two that stored different values are enough.
    past = {earlier.stored: earlier for earlier in alike if earlier.barriers != access.barriers}
    if len(alike) - len(current) > 2:
        history[:] = [one for one in history if one.kind != access.kind or one.barriers == access.barriers]
        history += list(past.values())[:2]
    return None


def _may_overlap(earlier: Access, later: Access) -> bool:
    return earlier.item != later.item and (earlier.group != later.group or earlier.barriers == later.barriers)


def _conflict(earlier: Access, later: Access) -> bool:
    kinds = {earlier.kind, later.kind}
    if kinds == {"write"}:
        return earlier.stored != later.stored
    if "write" in kinds:
        return True
    # A plain read may start a compare-and-swap loop, which copes with whatever value it gets.
    return "read" in kinds and not kinds <= {"read", "cas"}
