"""The checks that every output passes: before the work starts, and again when it is written."""

import errno
import os
import re
import stat
import tempfile
from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from snpcore.errors import SnpcoreError, wrap_os_error
from snpcore.io.formats import GENOTYPE_EXTENSIONS
from snpcore.io.text_files import (
    COMPRESSION_MODULES,
    PathLike,
    is_recorded_input,
    open_input,
    to_path,
)

#: "text" is a table, a report or a scoring file. "genotypes" is a file of a PLINK fileset.
OutputKind: TypeAlias = Literal["text", "model", "genotypes", "checkpoint"]

MODEL_FORMAT = "snpcore-model"
#: The extensions of each fileset that is written.
FILESET_EXTENSIONS = {"bed": (".bed", ".bim", ".fam"), "pgen": (".pgen", ".pvar", ".psam")}
TEMPORARY_PREFIX = ".snpcore-"
_UNWRITABLE_EXTENSIONS = (
    *(".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".feather", ".arrow", ".h5", ".hdf5", ".rds"),
    *(".rdata", ".pkl", ".npy", ".npz", ".pdf", ".png", ".zip", ".zst", ".bgz", ".lz4", ".tar"),
)
#: How a .bed or .pgen, a VCF and a BCF start.
_GENOTYPE_SIGNATURE = re.compile(rb"\x6c\x1b|##fileformat=VCF|BCF\x02")
_SIGNATURE_BYTES = 1 << 12
_DESCRIPTOR_PATH = re.compile(r"/(?:dev|proc/self)/fd/(\d+)")
_STANDARD_STREAMS = {"-": 1, "/dev/stdout": 1, "/dev/stderr": 2}


@dataclass(frozen=True)
class Output:
    path: PathLike
    kind: OutputKind = "text"
    #: Whether the writer creates the directory, which then need not exist yet.
    creates_directory: bool = False


def get_descriptor(path: PathLike) -> int | None:
    """Return the open file descriptor that `path` refers to, such as 1 for `-` or /dev/stdout."""
    name = os.fspath(path)
    for _ in range(40):
        if name in _STANDARD_STREAMS:
            return _STANDARD_STREAMS[name]
        if match := _DESCRIPTOR_PATH.fullmatch(name):
            return int(match[1])
        if not os.path.islink(name):
            break
        name = os.path.abspath(os.path.join(os.path.dirname(name), os.readlink(name)))
    return None


def is_stream(path: PathLike) -> bool:
    """Return whether `path` is a descriptor, a pipe or a device, which must not be replaced."""
    is_special = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    return is_special or get_descriptor(path) is not None


def get_content_extension(path: PathLike) -> str:
    """Return the extension in lower case, or for a compressed file the one before it."""
    stem, extension = os.path.splitext(os.fspath(path).lower())
    return os.path.splitext(stem)[1] if extension in COMPRESSION_MODULES else extension


def normalize_prefix(prefix: PathLike) -> str:
    """Return the prefix of several outputs, without .bed or .pgen. It must name no other format."""
    path = to_path("prefix", prefix)
    name = re.sub(r"\.(bed|pgen)$", "", str(path))
    extension = os.path.splitext(name)[1].lower()
    is_format = extension in (*GENOTYPE_EXTENSIONS, *COMPRESSION_MODULES) and extension != ".raw"
    if is_format or is_stream(path) or path.is_dir():
        raise SnpcoreError(
            f"{prefix}: expected a prefix for several files, such as results/study, "
            f"found {f'the extension {extension}' if is_format else 'a stream or a directory'}"
        )
    return name


def check_outputs(
    outputs: Iterable[Output], input_paths: Iterable[PathLike] = (), *, overwrite: bool = False
) -> None:
    """Reject outputs that would lose data, or that cannot be written.

    An output never replaces one of `input_paths`, another output, or genotypes or a model of
    another kind. `overwrite` allows it to replace a PLINK fileset, or a file that this process
    read for another result.
    """
    input_by_key = {_get_file_key(to_path("input", path)): path for path in input_paths}
    output_by_key: dict[Hashable, Output] = {}
    for output in outputs:
        path = to_path("the output path", output.path)
        with wrap_os_error(output.path):
            if (key := _get_file_key(path)) is None:
                continue
            if (input_path := input_by_key.get(key)) and os.path.isfile(input_path):
                raise _create_error(output, f"that it would overwrite the input {input_path}")
            if output_by_key.setdefault(key, output) is not output:
                raise _create_error(output, f"that it is also the output {output_by_key[key].path}")
            if not is_stream(path):
                _check_existing_file(output, path, overwrite)
                _check_extension(output)
                _check_write_access(output, path)


def _get_file_key(path: Path) -> Hashable | None:
    """Return a key that is equal for every path of one file, or None for the null device."""
    descriptor = get_descriptor(path)
    try:
        file_stat = os.stat(path) if descriptor is None else os.fstat(descriptor)
    except OSError:
        return os.path.realpath(path)
    if descriptor is None and os.path.samestat(file_stat, os.stat(os.devnull)):
        return None
    return file_stat.st_dev, file_stat.st_ino


def _check_existing_file(output: Output, path: Path, overwrite: bool) -> None:
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        return
    if stat.S_ISDIR(mode):
        raise _create_error(output, "a directory")
    kind = _detect_kind(path)
    if kind not in ("text", output.kind):
        description = "a model" if kind == "model" else "a genotype file"
        raise _create_error(output, f"{description}, which no other kind of file may replace")
    if not overwrite and output.kind == "genotypes":
        raise _create_error(output, "an existing file; overwrite=True (--overwrite) replaces it")
    if not overwrite and is_recorded_input(path):
        actual = "a file that was read as an input; write_table replaces it with overwrite=True"
        raise _create_error(output, actual)
    if not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))


def _detect_kind(path: Path) -> OutputKind:
    """Return what an existing file holds, by its name, the name that it links to, and its start."""
    if set(map(get_content_extension, (path, path.resolve()))) & GENOTYPE_EXTENSIONS:
        return "genotypes"
    with path.open("rb") as file:
        head = file.read(_SIGNATURE_BYTES)
    with suppress(SnpcoreError), open_input(path) as file:
        head = file.read(_SIGNATURE_BYTES)
    if _GENOTYPE_SIGNATURE.match(head):
        return "genotypes"
    is_model = f'"{MODEL_FORMAT}"'.encode() in head or b'"case_share"' in head
    return "model" if is_model and head.lstrip().startswith(b"{") else "text"


def _check_extension(output: Output) -> None:
    extension = get_content_extension(output.path)
    is_unsupported = extension in (*GENOTYPE_EXTENSIONS, *_UNWRITABLE_EXTENSIONS)
    if is_unsupported and output.kind in ("text", "model"):
        supported_text = ".json" if output.kind == "model" else ".tsv, .csv or .txt"
        raise SnpcoreError(
            f"{output.path}: expected an extension such as {supported_text}, which "
            f"{', '.join(COMPRESSION_MODULES)} may follow; found {extension}, which is not written"
        )


def _check_write_access(output: Output, path: Path) -> None:
    directory = Path(os.path.realpath(path)).parent
    while output.creates_directory and not os.path.lexists(directory):
        directory = directory.parent
    if not directory.is_dir():
        raise _create_error(output, f"that there is no directory '{directory}'")
    # Permission bits do not show a read-only mount or an exhausted quota.
    tempfile.TemporaryFile(prefix=TEMPORARY_PREFIX, dir=directory).close()


def _create_error(output: Output, actual: str) -> SnpcoreError:
    return SnpcoreError(f"{output.path}: expected a path for an output, found {actual}")
