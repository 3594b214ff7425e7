"""Runs tasks in this process or on an executor."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from snpcore.errors import SnpcoreError
from snpcore.utils.runner import create_runner

if TYPE_CHECKING:
    from concurrent.futures import Executor

Task = TypeVar("Task")
Result = TypeVar("Result")


class _Payload:
    """Wraps a function, task or result that is sent to or from an executor.

    It is pickled as one byte string. Otherwise Dask deserializes arrays at arbitrary offsets of its
    buffers, and the Rust core requires aligned arrays.
    """

    def __init__(self, content: Any) -> None:
        self.content = content

    def __call__(self, task: "_Payload") -> "_Payload":
        return _Payload(self.content(task.content))

    def __getstate__(self) -> bytes:
        return pickle.dumps(self.content)

    def __setstate__(self, state: bytes) -> None:
        self.content = pickle.loads(state)


def map_tasks(
    function: Callable[[Task], Result],
    tasks: Sequence[Task],
    executor: "Executor | None",
    label: str,
) -> Iterator[Result]:
    """Yield `function(task)` for each task in order, computed locally or on `executor`."""
    if len(tasks) == 1 and not executor:
        # A single task displays its own progress bar.
        yield function(tasks[0])
        return
    futures = [executor.submit(_Payload(function), _Payload(x)) for x in tasks] if executor else []
    results = (future.result().content for future in futures) if executor else map(function, tasks)
    try:
        with create_runner(None, label) as runner:
            for n_completed, result in enumerate(results, 1):
                runner.report_progress(n_completed, len(tasks))
                yield result
    except Exception as error:
        # Compared by name, since importing either class would slow the start of every command.
        if type(error).__name__ not in ("KilledWorker", "BrokenProcessPool"):
            raise
        raise SnpcoreError(
            "executor: expected a result, found that the task's workers died, usually out of "
            "memory. Start Dask workers with --memory-limit 0, since Dask counts the mapped "
            "genotype file against that limit"
        ) from error
    finally:
        for future in futures:
            future.cancel()
