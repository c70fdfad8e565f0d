"""Compares a challenger's speed with the champion's, from neighbouring launches or slices."""

from __future__ import annotations

from dataclasses import dataclass, field
from statistics import median

from manycore.backends.cpu.executable import Executable

_ENOUGH_SECONDS = 0.03
_LEAST_PAIRS, _MOST_PAIRS = 4, 40


@dataclass
class Duel:
    """The two take turns as A B B A, so that a steady change in the work favours neither."""

    champion: Executable
    challenger: Executable
    times: list[float] = field(default_factory=list)  # for a work-item
    seconds: float = 0
    lost: float = 0  # the seconds by which the challenger has been slower

    @property
    def next(self) -> Executable:
        return self.challenger if len(self.times) % 4 in (0, 3) else self.champion

    def note(self, seconds: float, items: int) -> None:
        self.times.append(max(seconds, 1e-9) / items)
        self.seconds += seconds
        if not len(self.times) % 2:
            self.lost = max(0, self.seconds * (self.ratio - 1) / (self.ratio + 1))

    @property
    def ratio(self) -> float:
        """Of the challenger's time to the champion's."""
        pairs = enumerate(zip(self.times[::2], self.times[1::2], strict=False))
        return median(second / first if number % 2 else first / second for number, (first, second) in pairs)

    @property
    def is_over(self) -> bool:
        pairs, is_odd = divmod(len(self.times), 2)
        if is_odd or not pairs:
            return False
        is_long = self.seconds >= _ENOUGH_SECONDS
        is_lost = self.ratio > 1.6 and (is_long or pairs > 2)
        return is_lost or pairs >= _MOST_PAIRS or (is_long and pairs >= (2 if self.ratio > 1.1 else _LEAST_PAIRS))
