"""Provenance of a run: versions, options, the duration of each step, and warnings."""

import logging
import os
import platform
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any, Self

import numpy as np

from snpcore import _core
from snpcore.data.study import Study
from snpcore.data.table_options import TABLE_ARGUMENTS
from snpcore.utils.logging import ConfidentialText, log

_MAX_LIST_LENGTH = 100
#: The only options whose lists are recorded. Any other may list samples or their values.
_SHAREABLE_OPTIONS = (
    *("data", "region", "extract", "exclude", "case", "control"),
    *("id_column", "sheet", "encoding", "categorical"),
)


@dataclass(frozen=True)
class RunRecord:
    started: str
    versions: dict[str, str]
    options: dict[str, Any]
    seconds: dict[str, float] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def from_arguments(cls, arguments: dict[str, Any]) -> Self:
        """Create a record from the `arguments` of `run`, by parameter name."""
        options = dict(arguments)
        options |= options.pop("options")
        versions = {"snpcore": _core.__version__, "python": platform.python_version()}
        versions |= {name: version(name) for name in ("numpy", "pandas", "matplotlib")}
        versions["platform"] = f"{platform.system()} {platform.machine()}"
        start_time = datetime.now(UTC).isoformat(timespec="seconds")
        options = {name: _to_json(x, name in _SHAREABLE_OPTIONS) for name, x in options.items()}
        return cls(start_time, versions, options)

    @contextmanager
    def track_step(self, name: str) -> Iterator[None]:
        """Log and time the step `name`, and collect its warnings for the report."""
        thread_id, start = threading.get_ident(), time.perf_counter()

        def capture_warning(record: logging.LogRecord) -> bool:
            if record.thread == thread_id and record.levelno >= logging.WARNING:
                args = ["" if isinstance(x, ConfidentialText) else x for x in record.args or ()]
                message = record.msg % tuple(args) if args else str(record.msg)
                if message not in self.warnings:
                    self.warnings.append(message)
            return True

        log.info("%s...", name)
        # Use a filter, because adding a handler would disable `logging.lastResort`.
        log.addFilter(capture_warning)
        try:
            yield
        finally:
            log.removeFilter(capture_warning)
        self.seconds[name] = round(time.perf_counter() - start, 3)


def _to_json(value: Any, is_shareable: bool) -> Any:
    """Convert an option to JSON. Of a collection that may describe samples, keep only the type."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if is_shareable and isinstance(value, list | tuple) and len(value) <= _MAX_LIST_LENGTH:
        return [_to_json(item, False) for item in value]
    if is_shareable and isinstance(value, dict) and value.keys() <= set(TABLE_ARGUMENTS):
        return {key: _to_json(item, False) for key, item in value.items()}
    return repr(value) if isinstance(value, Study) else f"({type(value).__name__} in memory)"
