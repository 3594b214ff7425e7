"""Opens input files, and records them so that no output replaces one."""

import codecs
import os
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from pathlib import Path
from typing import IO, Any, TypeAlias, TypeVar

from snpcore.data.table_options import TableOptions
from snpcore.errors import SnpcoreError, wrap_os_error
from snpcore.utils.runner import Runner

PathLike: TypeAlias = str | os.PathLike[str]
Item = TypeVar("Item")

#: The standard library's module for each extension.
COMPRESSION_MODULES = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_PROGRESS_INTERVAL_SECONDS = 0.1
#: Device, inode, size and modification time of each file that this process has read.
_process_inputs: set[tuple[int, ...]] = set()
_recorded_inputs: ContextVar[set[tuple[int, ...]]] = ContextVar("inputs", default=_process_inputs)


def to_path(name: str, value: object) -> Path:
    """Convert the argument `name` to a path, and expand `~`."""
    if not isinstance(value, str | os.PathLike):
        raise SnpcoreError(f"{name}: expected a path, found {type(value).__name__}")
    return Path(os.path.expanduser(value))


def split_table_path(source: PathLike) -> tuple[Path, tuple[str, ...]]:
    """Split `FILE:COL1,COL2` into the path and the column names."""
    path = to_path("table", source)
    if os.path.exists(path) or ":" not in path.name:
        return path, ()
    name, columns = str(path).rsplit(":", 1)
    return Path(name), tuple(filter(None, columns.split(",")))


def list_table_paths(*sources: Any) -> list[Path]:
    """Return the absolute path of each of `sources` that names a file."""
    paths = (source for source in sources if isinstance(source, str | os.PathLike))
    return [split_table_path(path)[0].absolute() for path in paths]


def record_input(path: Path) -> None:
    if path.is_file():
        _recorded_inputs.get().add(_get_file_version(path))


def is_recorded_input(path: Path) -> bool:
    """Return whether this process has read the file since it last changed."""
    return path.is_file() and _get_file_version(path) in _recorded_inputs.get()


@contextmanager
def isolate_inputs() -> Iterator[None]:
    """Use an empty record of inputs in the block, as a command in a new process has."""
    token = _recorded_inputs.set(set())
    try:
        yield
    finally:
        _recorded_inputs.reset(token)


@contextmanager
def open_input(path: Path, mode: str = "rb", **options: Any) -> Iterator[IO[Any]]:
    """Open a file, and decompress it if its extension is in `COMPRESSION_MODULES`."""
    module_name = COMPRESSION_MODULES.get(path.suffix.lower())
    module = import_module(module_name or "io")
    with wrap_os_error(path), module.open(path, mode, **options) as file:
        try:
            yield file
        except (EOFError, zlib.error, getattr(module, "LZMAError", EOFError)) as error:
            raise SnpcoreError(
                f"{path}: expected a complete file, found corrupt data: {error}"
            ) from error


@contextmanager
def open_text(
    path: Path, options: TableOptions, runner: Runner | None = None
) -> Iterator[Iterable[str]]:
    """Open the lines of a text file, decoded strictly. `runner` shows the progress."""
    encoding = options.encoding or "UTF-8"
    with open_input(path, "rt", encoding=encoding) as file:
        record_input(path)
        lines = _check_lines(file, encoding)
        try:
            yield report_progress(lines, file.fileno(), runner) if runner else lines
        except UnicodeError as error:
            example = "cp1252" if encoding.lower().startswith("utf") else "utf-8"
            raise SnpcoreError(
                f"{path}: expected {encoding} text, found another encoding or a binary file "
                f"({getattr(error, 'reason', error)}). Name the encoding, such as {example} or "
                f"utf-16, with {options.describe_option('encoding', example)}"
            ) from error


def report_progress(items: Iterable[Item], descriptor: int, runner: Runner) -> Iterator[Item]:
    """Yield `items`, and report the offset of the open file that they come from."""
    size, next_report_time = os.fstat(descriptor).st_size, 0.0
    for item in items:
        if size and (current_time := time.monotonic()) > next_report_time:
            runner.report_progress(os.lseek(descriptor, 0, os.SEEK_CUR), size)
            next_report_time = current_time + _PROGRESS_INTERVAL_SECONDS
        yield item


def _check_lines(lines: Iterable[str], encoding: str) -> Iterator[str]:
    decoded_bom = codecs.BOM_UTF8.decode(encoding, "replace")
    for line_number, line in enumerate(lines, 1):
        if line_number == 1 and decoded_bom not in "\ufeff" and line.startswith(decoded_bom):
            raise UnicodeError("the byte-order mark of utf-8")
        # NUL is valid UTF-8, but it is what UTF-16 looks like, and pandas ends a cell there.
        if "\0" in line:
            raise UnicodeError(f"a NUL byte in line {line_number}")
        # Concatenated files can each have a byte-order mark.
        yield line.removeprefix("\ufeff")


def _get_file_version(path: Path) -> tuple[int, ...]:
    file_stat = path.stat()
    return file_stat.st_dev, file_stat.st_ino, file_stat.st_size, file_stat.st_mtime_ns
