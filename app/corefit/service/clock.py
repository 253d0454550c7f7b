"""Time that a wrong date cannot upset."""

import time
from collections.abc import Hashable, Mapping
from typing import Generic, TypeVar

from corefit.service import logs

_Key = TypeVar("_Key", bound=Hashable)

DAY = 86_400.0
_USUAL_DRIFT = 60.0
_LONGEST_REST = 3 * DAY  # between the last job and a start, that is believed at once


class SteadyClock:
    """The date, and a second opinion on it: an earlier date plus the time that has really passed.

    When the two disagree, whichever keeps data longer is used, until the date has held for a day.
    """

    def __init__(self, last_activity: float | None) -> None:
        now = time.time()
        if last_activity is not None:
            now = min(max(now, last_activity), last_activity + _LONGEST_REST)
        self._offset = now - time.monotonic()
        self._doubted_since: float | None = None

    def earliest(self) -> float:
        """What has expired by now, on either opinion."""
        return min(time.time(), self._offset + time.monotonic())

    def latest(self) -> float:
        """What to count a retention from."""
        return max(time.time(), self._offset + time.monotonic())

    def review(self) -> None:
        ticks = time.monotonic()
        jump = time.time() - ticks - self._offset
        if abs(jump) > _USUAL_DRIFT and self._doubted_since is None:
            self._doubted_since = ticks
            logs.warning("the date has jumped, so expiry is held back", seconds=round(jump))
        if abs(jump) <= _USUAL_DRIFT or ticks - (self._doubted_since or ticks) > DAY:
            self._offset, self._doubted_since = self._offset + jump, None


class Stillness(Generic[_Key]):
    """Times how long each heartbeat has stayed the same, so that no two clocks need agree."""

    def __init__(self) -> None:
        self._seen: dict[_Key, tuple[object, float]] = {}

    def over(self, seconds: float, beats: Mapping[_Key, object]) -> list[_Key]:
        """Take every current heartbeat, and return the keys of those that have stood that long."""
        now, before = time.monotonic(), self._seen
        self._seen = {
            key: before[key] if key in before and before[key][0] == beat else (beat, now)
            for key, beat in beats.items()
        }
        return [key for key, (_, since) in self._seen.items() if now - since > seconds]

    def forget(self) -> None:
        self._seen = {}
