"""Progress bars for long calls."""

import sys
import time
from collections.abc import Generator, Iterable
from typing import Self

lazy from tqdm.auto import tqdm

PROGRESS_DELAY_SECONDS = 1.5
"""By default a shorter call shows no bar, and so does not pay for importing tqdm."""


def track_progress[T](
    items: Iterable[T], total: int, description: str, progress: bool | None
) -> Generator[T]:
    """Yield `items`, with a progress bar if `progress` is True.

    With None, the bar appears after `PROGRESS_DELAY_SECONDS`, on a terminal or in a notebook.
    """
    iterator = iter(items)
    completed_count = 0
    start_time = time.monotonic()
    if not progress:
        for item in iterator:
            yield item
            completed_count += 1
            if progress is None and time.monotonic() - start_time > PROGRESS_DELAY_SECONDS:
                break
        else:
            return
    # With disable=None, tqdm draws only on a terminal.
    disable = False if progress or "ipykernel" in sys.modules else None
    yield from tqdm(
        iterator, description, total, leave=False, initial=completed_count, disable=disable
    )


class ProgressMeter:
    """A context with a bar in percent, for work that is no sequence of items."""

    def __init__(self, description: str, progress: bool | None) -> None:
        self._ticks = track_progress(range(100), 100, description, progress)
        self._percent = 0

    def __enter__(self) -> Self:
        next(self._ticks)
        return self

    def __exit__(self, *_: object) -> None:
        self._ticks.close()

    def set_fraction(self, fraction: float) -> None:
        """Advance the bar to this share of the work. It never moves back."""
        while self._percent + 1 <= min(100 * fraction, 99):
            self._percent = next(self._ticks)
