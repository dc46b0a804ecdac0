"""Threads and progress for calls into the core."""

import os
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from typing import Any

from lambdafair import _core
from lambdafair._utils.messages import N_JOBS, Term, compose_message
from lambdafair._utils.validation import check_integer

_PROGRESS_DELAY_SECONDS = 2.0
_MAX_THREADS = 1024
_CORE_COUNT = _core.n_cores()


def resolve_n_threads(n_jobs: int | None) -> int:
    """All cores or OMP_NUM_THREADS for None; -1 is all cores, -2 all but one, and so on."""
    if n_jobs is None:
        # OpenMP allows a list, with one number per level of nesting.
        outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        return min(int(outermost) if outermost.isdecimal() else 0, _MAX_THREADS) or _CORE_COUNT
    if check_integer(N_JOBS, n_jobs, -_MAX_THREADS, _MAX_THREADS) == 0:
        default = Term("use None", "omit it")
        raise ValueError(compose_message(t"{N_JOBS} must not be 0; {default} for all cores"))
    return int(n_jobs) if n_jobs > 0 else max(1, _CORE_COUNT + 1 + int(n_jobs))


@contextmanager
def create_job(n_jobs: int | None, verbose: bool | int | None) -> Iterator[_core.Job]:
    """A job for the core.

    With `verbose=None`, a call that takes over two seconds shows progress on a terminal or in a
    notebook. True shows it anywhere and immediately, and False never.
    """
    with closing(_Progress(verbose)) as progress:
        yield _core.Job(resolve_n_threads(n_jobs), progress.show if progress.is_enabled else None)


def track_progress[T](items: Collection[T], stage: str, verbose: bool | int | None) -> Iterator[T]:
    """Yield `items`, showing progress as `create_job` does."""
    with closing(_Progress(verbose)) as progress:
        for completed, item in enumerate(items):
            if progress.is_enabled:
                progress.show(stage, completed, len(items))
            yield item


class _Progress:
    def __init__(self, verbose: bool | int | None) -> None:
        self._is_forced = bool(verbose)
        self.is_enabled = self._is_forced or verbose is None
        self._display_time = time.monotonic() + (0 if verbose else _PROGRESS_DELAY_SECONDS)
        self._bar: Any = None

    def show(self, stage: str, completed: int, total: int) -> None:
        if self._bar is None:
            if time.monotonic() < self._display_time:
                return
            from tqdm import tqdm

            # With None, tqdm stays silent unless it writes to a terminal.
            disable = False if self._is_forced or "ipykernel" in sys.modules else None
            bar_format = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}"
            self._bar = tqdm(
                desc=stage, total=1, leave=False, disable=disable, bar_format=bar_format
            )
        self._bar.desc, self._bar.n = stage, completed / max(total, 1)
        self._bar.refresh()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
