"""Writes a set of outputs so that all of them appear, or none.

A writer fills an uncompressed temporary file. On commit, each file is compressed if its extension
says so, streams receive their contents, and the files are renamed over their targets.
"""

import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from snpcore.errors import wrap_os_error
from snpcore.io.output_paths import (
    TEMPORARY_PREFIX,
    Output,
    check_outputs,
    get_descriptor,
    is_stream,
)
from snpcore.io.text_files import COMPRESSION_MODULES, PathLike, to_path

_COPY_BUFFER_BYTES = 1 << 20


class _TerminationSignal(BaseException):
    """Unwinds the stack on SIGTERM or SIGHUP. Its argument is the signal."""


class _Transaction:
    def __init__(self) -> None:
        #: The temporary file of each output.
        self.staged_files: list[tuple[Path, Path]] = []
        #: The directories made for the outputs, deepest first.
        self.new_directories: list[Path] = []
        self._temporary_paths: list[Path] = []

    def create_temporary_file(self, target: Path) -> Path:
        """Create a file that can be renamed to `target`, with its permissions if it exists."""
        is_file = not is_stream(target)
        directory = target.resolve().parent if is_file else Path(tempfile.gettempdir())
        path = directory / f"{TEMPORARY_PREFIX}{os.urandom(6).hex()}.tmp"
        self._temporary_paths.append(path)
        path.touch(0o666 if is_file else 0o600, exist_ok=False)
        if is_file and target.exists():
            shutil.copymode(target, path)
        return path

    def commit(self) -> None:
        renames, pipe_error = [], None
        for target, source in self.staged_files:
            if not is_stream(target):
                with wrap_os_error(target):
                    renames.append((target.resolve(), self._compress_file(source, target)))
        for target, source in self.staged_files:
            if is_stream(target):
                with wrap_os_error(target):
                    try:
                        _write_stream(self._compress_file(source, target), target)
                    except BrokenPipeError as error:
                        # A reader such as `head` closed the pipe. The other outputs still commit.
                        pipe_error = error
        self._rename_files(renames)
        self.new_directories.clear()
        if pipe_error:
            raise pipe_error

    def remove_temporary_files(self) -> None:
        for path in self._temporary_paths:
            with suppress(OSError):
                path.unlink()
        for path in self.new_directories:
            with suppress(OSError):
                path.rmdir()

    def _compress_file(self, source: Path, target: Path) -> Path:
        if (module_name := COMPRESSION_MODULES.get(target.suffix.lower())) is None:
            return source
        path = self.create_temporary_file(target)
        with (
            source.open("rb") as source_file,
            path.open("wb") as file,
            _open_compressor(module_name, file) as compressor,
        ):
            shutil.copyfileobj(source_file, compressor, _COPY_BUFFER_BYTES)
        return path

    def _rename_files(self, files: list[tuple[Path, Path]]) -> None:
        """Back up all existing files first, so that old and new outputs never coexist."""
        backups = [
            (target, self.create_temporary_file(target))
            for target, _ in files
            if len(files) > 1 and target.exists()
        ]
        with ExitStack() as rollback:
            for source, destination in backups + [(source, target) for target, source in files]:
                # Registered first, since a signal can arrive straight after the rename.
                rollback.callback(_undo_rename, source, destination, len(files) > 1)
                with wrap_os_error(source if (source, destination) in backups else destination):
                    source.replace(destination)
            rollback.pop_all()


_active_transaction: ContextVar[_Transaction | None] = ContextVar("transaction", default=None)


@contextmanager
def open_transaction() -> Iterator[None]:
    """Defer the outputs of the block until it succeeds. An inner block joins the outer one."""
    if _active_transaction.get():
        yield
        return
    transaction = _Transaction()
    token = _active_transaction.set(transaction)
    with _unwind_on_termination():
        try:
            yield
            transaction.commit()
        finally:
            _active_transaction.reset(token)
            transaction.remove_temporary_files()


@contextmanager
def stage_output(
    output: Output, input_paths: Iterable[PathLike] = (), *, overwrite: bool = False
) -> Iterator[Path]:
    """Check `output` with `check_outputs`, and yield the temporary path to write it to."""
    check_outputs([output], input_paths, overwrite=overwrite)
    target = to_path("the output path", output.path)
    with open_transaction(), wrap_os_error(output.path):
        transaction = _get_transaction()
        temporary_path = transaction.create_temporary_file(target)
        yield temporary_path
        transaction.staged_files.append((target, temporary_path))


def create_directory(path: Path) -> None:
    """Create a directory and its parents, which are removed if the enclosing block fails."""
    paths = [path.absolute(), *path.absolute().parents]
    with wrap_os_error(path):
        _get_transaction().new_directories += [x for x in paths if not x.exists()]
        path.mkdir(parents=True, exist_ok=True)


def _get_transaction() -> _Transaction:
    transaction = _active_transaction.get()
    assert transaction is not None, "expected an enclosing open_transaction()"
    return transaction


def _open_compressor(module_name: str, file: IO[bytes]) -> Any:
    """Use the fastest level, since the default takes many times longer than a scan."""
    module = import_module(module_name)
    if module_name == "gzip":
        # Without a name and a time, equal results give equal files.
        return module.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0)
    return module.open(file, "wb", **{"preset" if module_name == "lzma" else "compresslevel": 1})


def _undo_rename(source: Path, destination: Path, is_reversible: bool) -> None:
    if is_reversible and not source.exists():
        destination.replace(source)


def _write_stream(source: Path, target: Path) -> None:
    descriptor = get_descriptor(target)
    with source.open("rb") as file, ExitStack() as stack:
        sys.stdout.flush()
        stream: IO[bytes]
        if str(target) != "-":
            # Opening /dev/stdout again would lose the offset of a redirected file.
            name = target if descriptor is None else os.dup(descriptor)
            stream = stack.enter_context(open(name, "wb"))
        elif hasattr(sys.stdout, "buffer"):
            stream = sys.stdout.buffer
        else:
            # A notebook's stdout takes only text.
            sys.stdout.write(file.read().decode())
            return
        shutil.copyfileobj(file, stream, _COPY_BUFFER_BYTES)
        stream.flush()


@contextmanager
def _unwind_on_termination() -> Iterator[None]:
    """Run the block's cleanup before SIGTERM or SIGHUP ends the process."""

    def raise_termination_signal(signum: int, frame: object) -> None:
        raise _TerminationSignal(signum)

    is_main_thread = threading.current_thread() is threading.main_thread()
    signums = [x for x in signal.Signals if is_main_thread and x.name in ("SIGTERM", "SIGHUP")]
    signums = [signum for signum in signums if signal.getsignal(signum) == signal.SIG_DFL]
    try:
        for signum in signums:
            signal.signal(signum, raise_termination_signal)
        yield
    except _TerminationSignal as termination:
        signal.signal(termination.args[0], signal.SIG_DFL)
        signal.raise_signal(termination.args[0])
    finally:
        for signum in signums:
            signal.signal(signum, signal.SIG_DFL)
