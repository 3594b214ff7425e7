"""The sample files of PLINK and BGEN (.fam, .psam and .sample)."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path

from snpcore.data.samples import SEX_CODES, SampleMetadata
from snpcore.data.table_options import TableOptions
from snpcore.errors import SnpcoreError
from snpcore.io.columns import Column, ColumnRequest, ColumnType, parse_oxford_types
from snpcore.io.text_files import open_text

FAM_HEADER = ["FID", "IID", "PAT", "MAT", "SEX", "PHENO"]
EXTENSIONS = (".fam", ".psam", ".sample")
_PLINK_ROLES = {name: name for name in ("FID", "IID", "SID", "PAT", "MAT", "SEX")}
_OXFORD_ROLES = {"ID_2": "IID", "FATHER": "PAT", "MOTHER": "MAT", "SEX": "SEX"}


@dataclass(frozen=True)
class SampleFile:
    """The samples of a genotype file, before they have a status."""

    name: str
    metadata: SampleMetadata
    columns: Sequence[Column] = ()
    #: Whether 1 is a control, 2 is a case, and 0 is missing.
    is_plink_coded: bool = False


def read_pedigree(path: Path, options: TableOptions, request: ColumnRequest) -> SampleFile:
    with open_text(path, options) as file:
        lines: Iterator[tuple[int, str]] = (
            (line_number, line)
            for line_number, line in enumerate(file, 1)
            if line.strip() and not line.startswith(("##", "# "))
        )
        head = []
        for line_number, line in lines:
            head.append((line_number, line))
            if not line.startswith("#"):
                break
        head += islice(lines, 1)
        header, types, body = _parse_header(path, head)
        rows = _split_rows(path, chain(body, lines), header, has_header=len(body) < len(head))
        return collect_samples(path, header, rows, request, types)


def collect_samples(
    path: Path,
    header: Sequence[str],
    rows: Iterable[Sequence[str]],
    request: ColumnRequest,
    types: Mapping[int, ColumnType] | None = None,
) -> SampleFile:
    """Keep the IDs, parents and sex of `rows`, and the columns in `request`."""
    names = _OXFORD_ROLES if types else _PLINK_ROLES
    roles = {names[name.upper()]: i for i, name in enumerate(header) if name.upper() in names}
    if types or "IID" not in roles:
        # The first column of a .sample holds IDs, whatever its name.
        roles["FID" if "IID" in roles else "IID"] = 0
    role_indices = {i for role, i in roles.items() if role != "SEX" or request.purpose == "status"}
    value_indices = [index for index in range(len(header)) if index not in role_indices]
    selected_indices = request.select_indices(path, header, value_indices, types or {})
    indices = [0, *roles.values(), *selected_indices]
    # One flat list, because a list per sample makes garbage collection slow in large studies.
    cells = list(chain.from_iterable(map(itemgetter(*indices), rows)))
    values = {index: cells[offset :: len(indices)] for offset, index in enumerate(indices)}
    fid, iid, sid, father, mother, sex = (
        list(map(str.strip, values.get(roles.get(role, -1), ()))) for role in _PLINK_ROLES
    )
    parents = [f"{pat or 0}\t{mat or 0}" for pat, mat in zip(father, mother, strict=False)]

    def create_column(index: int) -> Column:
        if index == roles.get("SEX"):
            codes = [str(SEX_CODES.get(cell.lower(), "")) for cell in sex]
            return Column(header[index], codes)
        column = ["" if cell == "NONE" else cell for cell in map(str.strip, values[index])]
        return Column(header[index], column, (types or {}).get(index))

    metadata = SampleMetadata.from_columns(path, iid, fid, sex, parents, sid)
    return SampleFile(str(path), metadata, list(map(create_column, selected_indices)), not types)


def split_genotype_lines(
    path: Path, lines: Iterable[tuple[int, str]]
) -> Iterator[tuple[str, list[str], str]]:
    """Yield the location, six sample columns and genotypes of each line of a .ped or .raw."""
    for line_number, line in lines:
        if line.isspace() or line.startswith("#") or not line:
            continue
        *sample_cells, calls = line.split(None, len(FAM_HEADER))
        if len(sample_cells) < len(FAM_HEADER):
            raise SnpcoreError(
                f"{path}, line {line_number}: expected FID, IID, father, mother, sex, status and "
                f"genotypes, found {len(sample_cells) + 1} columns"
            )
        yield f"line {line_number}", sample_cells, calls


def _parse_header(
    path: Path, head: list[tuple[int, str]]
) -> tuple[list[str], dict[int, ColumnType], list[tuple[int, str]]]:
    """Return the column names, their declared types, and the lines of `head` that are samples."""
    for index, (_, line) in enumerate(head):
        names = line.removeprefix("#").split()
        second_line = head[index + 1][1].split() if index + 1 < len(head) else []
        is_oxford = not index and (path.suffix.lower() == ".sample" or names[:1] == ["ID_1"])
        if is_oxford and (types := parse_oxford_types(second_line)):
            return names, types, []
        # A sample may be named IID, but then its other columns are not names.
        is_plink = names and names[0].upper() in ("FID", "IID") and len(set(names)) == len(names)
        if is_plink and (line.startswith("#") or "0" not in names):
            names = line.strip().removeprefix("#").split("\t" if "\t" in line else None)
            is_aligned = len(names) >= len(second_line) and all(names)
            return names if is_aligned else line.removeprefix("#").split(), {}, head[index + 1 :]
        if is_oxford and path.suffix.lower() == ".sample":
            raise SnpcoreError(f"{path}: expected the column types (0, D, C, P or B) in line 2")
        if not line.startswith("#"):
            cells = line.rstrip("\n").split("\t")
            width = len(cells) if len(cells) >= 6 and all(cells[:5]) else len(line.split())
            header = FAM_HEADER + [f"column {i + 1}" for i in range(6, width)]
            # The lines above are comments, unless they are samples whose FID starts with #.
            body = [row for row in head[:index] if len(row[1].split()) == width] + head[index:]
            return header[: max(width, 5)], {}, body
    raise SnpcoreError(f"{path}: expected samples, found none")


def _split_rows(
    path: Path, lines: Iterable[tuple[int, str]], header: list[str], has_header: bool
) -> Iterator[list[str]]:
    width = len(header)
    for line_number, line in lines:
        # Between tabs, an ID may hold spaces and a value may be empty.
        cells = line.split("\t")
        if len(cells) != width and not (len(cells) > width and all(cells[:width])):
            cells = line.split()
        # The specification ignores extra cells, but without a header they may be half of an ID.
        if len(cells) < width or (not has_header and "".join(cells[width:]).strip()):
            names = "" if has_header else " (FID, IID, father, mother, sex, status)"
            raise SnpcoreError(
                f"{path}, line {line_number}: expected {width} columns{names}, found {len(cells)}"
            )
        yield cells
