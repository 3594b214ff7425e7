"""Detects that a study's file has changed since it was read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from snpcore.errors import SnpcoreError, wrap_os_error


@dataclass(frozen=True)
class FileVersion:
    """The identity of a file's contents when it was read."""

    path: Path
    size: int
    modified_ns: int
    #: None on a worker, whose machine may number inodes differently.
    inode: int | None = None

    @classmethod
    def from_path(cls, path: Path) -> Self:
        with wrap_os_error(path):
            file_stat = path.stat()
        return cls(path.absolute(), file_stat.st_size, file_stat.st_mtime_ns, file_stat.st_ino)

    def check_unchanged(self) -> None:
        actual = self.from_path(self.path)
        is_replaced = self.inode not in (None, actual.inode)
        if is_replaced or (actual.size, actual.modified_ns) != (self.size, self.modified_ns):
            raise SnpcoreError(
                f"{self.path}: expected the file as it was when the study was read, found that it "
                "has changed. Read the study again"
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return FileVersion, (self.path, self.size, self.modified_ns)

    def check_open_file(self) -> None:
        """Like `check_unchanged`, for an open or mapped file, which stays readable if deleted."""
        if self.path.exists():
            self.check_unchanged()
