"""Resolves names and patterns to genotype files, their formats and their sidecar files."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path

from snpcore.errors import SnpcoreError, format_examples
from snpcore.io.text_files import PathLike

#: The module that reads each extension, in the order in which a prefix tries them.
FORMATS = {
    ".bed": "bed",
    ".pgen": "pgen",
    **dict.fromkeys((".vcf.gz", ".vcf.bgz", ".vcf", ".bcf"), "vcf"),
    ".bgen": "bgen",
    **dict.fromkeys((".ped", ".ped.gz"), "ped"),
    **dict.fromkeys((".raw", ".raw.gz"), "raw"),
    **dict.fromkeys((".csv", ".csv.gz", ".tsv", ".tsv.gz", ".txt", ".txt.gz", ".xlsx"), "matrix"),
}
#: The extensions of each format's variant file and sample file, in order of preference.
_SIDECAR_EXTENSIONS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "bed": ((".bim",), (".fam",)),
    "pgen": ((".pvar", ".pvar.zst", ".pvar.gz", ".bim"), (".psam", ".fam")),
    "bgen": ((), (".sample",)),
    "ped": ((".map", ".map.gz"), ()),
}
_INDEX_EXTENSIONS = {"vcf": (".tbi", ".csi"), "bgen": (".bgi",)}
_MAIN_FILES = {".bim": ".bed", ".fam": ".bed", ".pvar": ".pgen", ".psam": ".pgen", ".map": ".ped"}
#: The extensions of genotype files other than matrices, and of their sidecars and indexes.
GENOTYPE_EXTENSIONS = {"." + x.split(".")[1] for x, name in FORMATS.items() if name != "matrix"}
GENOTYPE_EXTENSIONS |= {*_MAIN_FILES, ".sample", ".tbi", ".csi", ".bgi"}
#: The name of each format that is not read, and the PLINK arguments that convert it.
_CONVERSIONS = {
    ".tped": ("a transposed PLINK text file", "plink --tfile PREFIX"),
    ".lgen": ("a long PLINK text file", "plink --lfile PREFIX"),
    ".gen": ("an Oxford .gen", "plink2 --gen FILE ref-first --sample FILE"),
    ".haps": ("an Oxford .haps", "plink2 --haps FILE ref-first --sample FILE"),
    ".traw": ("a PLINK .traw", "plink2 --import-dosage FILE skip0=1 skip1=2 --fam FILE"),
}


def get_extension(path: PathLike) -> str | None:
    return next((suffix for suffix in FORMATS if str(path).lower().endswith(suffix)), None)


def get_format(path: PathLike) -> str:
    return FORMATS[get_extension(path) or ""]


def find_sidecars(path: Path) -> tuple[Path | None, Path | None]:
    """Return a format's variant file and sample file: the first that exists, or else the first."""
    prefix = str(path)[: -len(get_extension(path) or "")]

    def find_first_file(extensions: tuple[str, ...]) -> Path | None:
        paths = [Path(prefix + extension) for extension in extensions]
        return next(filter(Path.exists, paths), paths[0] if paths else None)

    variant_extensions, sample_extensions = _SIDECAR_EXTENSIONS.get(get_format(path), ((), ()))
    return find_first_file(variant_extensions), find_first_file(sample_extensions)


def find_index(path: Path) -> Path | None:
    """Return the index beside a VCF, BCF or BGEN, if there is one."""
    paths = (
        Path(f"{path}{extension}") for extension in _INDEX_EXTENSIONS.get(get_format(path), ())
    )
    return next(filter(Path.is_file, paths), None)


def list_fileset(path: Path) -> list[Path]:
    """Return a genotype file with its sidecars."""
    return [path, *filter(None, find_sidecars(path))]


def find_genotype_files(source: PathLike | Iterable[PathLike]) -> list[Path]:
    """Return the files of a path, a prefix, a pattern with wildcards, or a list of these."""
    names = [source] if isinstance(source, str | os.PathLike) else source
    names = list(names) if isinstance(names, Iterable) else []
    if not names or not all(isinstance(name, str | os.PathLike) for name in names):
        raise SnpcoreError(
            f"expected a path, a list of paths or a DataFrame, found {type(source).__name__}; "
            "Study.from_arrays takes a matrix"
        )
    paths = (path for name in names for path in _expand_name(os.path.expanduser(name)))
    return list(dict.fromkeys(paths))


def _expand_name(name: str) -> list[Path]:
    if get_extension(name) and os.path.isfile(name):
        return [Path(name)]
    stem, extension = os.path.splitext(name.removesuffix(".zst").removesuffix(".gz"))
    main_files = [stem + _MAIN_FILES[extension]] if extension in _MAIN_FILES else []
    for candidate in main_files + [name + suffix for suffix in FORMATS]:
        if os.path.isfile(candidate):
            return [Path(candidate)]
    if glob.has_magic(name):
        matches = glob.glob(name) + glob.glob(f"{name}.*")
        for suffix in FORMATS:
            if files := {match for match in matches if get_extension(match) == suffix}:
                return [Path(file) for file in sorted(files, key=_make_natural_sort_key)]
    actual = "another extension" if os.path.isfile(name) else "no such file"
    if os.path.isdir(name):
        entries = sorted(filter(get_extension, os.listdir(name)))
        actual = f"a directory (with {format_examples(entries)})" if entries else "a directory"
    elif os.path.isfile(name) and extension in _CONVERSIONS:
        actual = "{}. Convert it with: {} --make-bed".format(*_CONVERSIONS[extension])
    formats = ".bed, .pgen, .vcf, .vcf.gz, .bcf, .bgen, .ped, .raw or .csv"
    raise SnpcoreError(f"{name}: expected a {formats} file or its prefix, found {actual}")


def _make_natural_sort_key(name: str) -> list[str]:
    """Return a sort key that puts chr2 before chr10."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]
