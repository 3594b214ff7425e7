"""Thread counts and progress bars."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from snpcore.utils.arguments import check_integer

_BAR_DELAY_SECONDS = 0.5
_BAR_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}, {remaining} remaining"
_is_bar_active = ContextVar("is_bar_active", default=False)


class Runner:
    """The thread count and progress bar of a call into the Rust core."""

    def __init__(self, threads: int | None = None, label: str | None = None) -> None:
        if threads is not None:
            check_integer("threads", threads, 1, 4096)
        self.threads = threads or 0
        self._label = label
        self._start_time = time.monotonic()
        self._bar: Any = None

    def report_progress(self, n_completed: int, n_total: int) -> None:
        if self._label is None or not n_total:
            return
        if self._bar is None:
            if time.monotonic() - self._start_time < _BAR_DELAY_SECONDS:
                return
            from tqdm import tqdm

            options: dict[str, Any] = {"leave": False, "bar_format": _BAR_FORMAT}
            self._bar = tqdm(desc=self._label, total=n_total, initial=n_completed, **options)
        self._bar.total = n_total
        self._bar.update(n_completed - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


@contextmanager
def create_runner(threads: int | None, label: str) -> Iterator[Runner]:
    """Yield a `Runner` with a progress bar if stderr is a terminal and no outer bar is active."""
    show_bar = not _is_bar_active.get() and sys.stderr is not None and sys.stderr.isatty()
    runner = Runner(threads, label if show_bar else None)
    token = _is_bar_active.set(True)
    try:
        yield runner
    finally:
        _is_bar_active.reset(token)
        runner.close()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread.

    The dense matrices are small, and idle BLAS threads would busy-wait and compete with the Rust
    thread pool.
    """
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        yield
