"""Tables with a row for each sample and a column for each SNP: text, workbooks and DataFrames."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from snpcore import _core
from snpcore.data.array_conversion import pack_matrix
from snpcore.data.cells import format_cell, normalize_cell, normalize_column_name, to_strings
from snpcore.data.samples import SampleMetadata, generate_names
from snpcore.data.transposition import create_transposer
from snpcore.data.variants import UNNAMED_ALLELES, VariantRecord
from snpcore.errors import SnpcoreError, format_examples
from snpcore.io import raw
from snpcore.io.columns import Column, is_fid_name, is_iid_name, is_index_name, is_status_name
from snpcore.io.delimited import DelimitedFile, TextRow, open_delimited_file
from snpcore.io.header_detection import match_id_column
from snpcore.io.pedigree import SampleFile
from snpcore.io.request import ReadRequest, ReadResult
from snpcore.utils.runner import Runner

if TYPE_CHECKING:
    import pandas as pd

_PROBE_ROW_COUNT = 20
_SNP_NAME = re.compile(r"rs\d+|snp_?\d+|(chr)?(\d\d?|x|y)[:_]\d{3,}[:_][acgt]+[:_][acgt]+", re.I)
#: As in a .raw: rs1_A, but not 1_1000_A_G.
_COUNTED_ALLELE = re.compile(r"(?!.*_[ACGT]+_[ACGT]+$).+_([ACGT]+|0)(\(/.+\))?")
_SNP_COLUMN_KEYS = {"snp", "snpid", "rsid", "marker", "variant", "variantid", "chr", "chrom"}
#: Too ambiguous to identify the status in a sample table, but never the name of a SNP.
_LABEL_KEYS = {"y", "target", "group", "trait", "response"}
_PEDIGREE_ROLES = {"sex": "SEX", "gender": "SEX", "pat": "PAT", "mat": "MAT"}
#: Formats that share a matrix's extensions: how a line of each starts, and its conversion.
_OTHER_FORMATS = {
    r"#? ?rsid\W+chromosome\W+position\W+(genotype|result|allele)": (
        "one person's 23andMe or AncestryDNA file. Convert it with plink --23file FILE --make-bed, "
        "after joining the two allele columns if it has them"
    ),
    r"\[Header\]|GSGT Version|SNP Name\W+Sample ID": (
        "a GenomeStudio final report. Export .ped and .map with GenomeStudio's PLINK Input Report "
        "plug-in"
    ),
}


@dataclass(frozen=True)
class _ColumnRoles:
    """What each column of a matrix holds."""

    header: Sequence[str]
    #: The index of FID, IID, PAT, MAT and SEX, of those that the matrix has.
    pedigree: dict[str, int]
    phenotypes: list[int]
    snps: list[VariantRecord | None]

    @classmethod
    def from_header(
        cls, request: ReadRequest, header: Sequence[str], first_cells: Sequence[str]
    ) -> Self:
        """`first_cells` are the top cells of the first column, which show whether it holds IDs."""
        pedigree, phenotypes, excluded_indices = dict[str, int](), [], set()
        status_key = request.column and normalize_column_name(request.column)
        id_index = match_id_column(header, request.data_options.id_column)
        for index, name in enumerate(header):
            key = normalize_column_name(name)
            if index == id_index:
                pedigree["IID"] = index
            elif key == status_key or key in _LABEL_KEYS or is_status_name(name):
                phenotypes.append(index)
            elif is_iid_name(name):
                is_preferred = key == "iid" and id_index is None
                pedigree["IID"] = index if is_preferred else pedigree.get("IID", index)
            elif role := "FID" if is_fid_name(name) else _PEDIGREE_ROLES.get(key):
                pedigree[role] = index
            else:
                continue
            excluded_indices.add(index)
        if is_index_name(header[0]) or (0 not in excluded_indices and _is_id_column(first_cells)):
            pedigree.setdefault("IID", 0)
            excluded_indices.add(0)
        _check_orientation(request, header, first_cells)
        names = {i: name for i, name in enumerate(header) if i not in excluded_indices and name}
        has_raw_header = set(raw.HEADER) <= set(header)
        has_counted_alleles = all(map(_COUNTED_ALLELE.fullmatch, names.values()))

        def parse_name(name: str) -> VariantRecord | None:
            if has_counted_alleles or has_raw_header:
                return raw.parse_column_name(request.path, name)
            return ("0", 0, " ".join(name.split()), *UNNAMED_ALLELES)

        snps = [parse_name(names[i]) if i in names else None for i in range(len(header))]
        return cls(header, pedigree, phenotypes, request.filter_columns(snps))

    @property
    def metadata_indices(self) -> list[int]:
        return sorted({*self.pedigree.values(), *self.phenotypes})

    def create_sample_file(
        self, request: ReadRequest, cells: dict[int, list[str]], default_ids: list[str]
    ) -> SampleFile:
        """`cells` has the columns at `metadata_indices`."""
        name, columns = str(request.path), {role: cells[i] for role, i in self.pedigree.items()}
        iid = columns.get("IID") or columns.pop("FID", default_ids)
        metadata = SampleMetadata.from_columns(name, iid, columns.get("FID"), columns.get("SEX"))
        header = [self.header[index] for index in self.phenotypes]
        indices = request.column_request.select_indices(name, header, range(len(header)), {})
        phenotypes = [Column(header[index], cells[self.phenotypes[index]]) for index in indices]
        return SampleFile(name, metadata, phenotypes, "PAT" in columns and "MAT" in columns)


def read_file(request: ReadRequest, runner: Runner) -> ReadResult:
    request.reject_sidecars("a matrix lists its own SNPs and samples")
    with open_delimited_file(request.path, request.data_options, runner=runner) as file:
        header = _find_header(file)
        roles = _ColumnRoles.from_header(request, header, _get_first_cells(file))
        cells: dict[int, list[str]] = {index: [] for index in roles.metadata_indices}
        id_index, n_rows = roles.pedigree.get("IID"), 0
        with create_transposer(request.path, roles.snps, request.hard_call_threshold) as transposer:
            for n_rows, row in enumerate(file.iterate_rows(), 1):
                label = "" if id_index is None else f" ('{row.raw_cells[id_index]}')"
                parse_row = transposer.parser.read_list
                transposer.add_sample(f"sample {n_rows}{label}", parse_row, row.raw_cells)
                for index, column in cells.items():
                    column.append(normalize_cell(row.raw_cells[index]))
            sample_file = roles.create_sample_file(request, cells, generate_names("sample", n_rows))
            return sample_file, transposer.finish()


def read_frame(request: ReadRequest, frame: "pd.DataFrame") -> ReadResult:
    """Read a DataFrame that is laid out as a CSV matrix, or has its IDs in its index."""
    request.reject_sidecars("a DataFrame lists its own SNPs and samples")
    if frame.empty:
        raise SnpcoreError(f"DataFrame: expected samples and SNPs, found shape {frame.shape}")
    index = frame.index
    if index.nlevels > 1:
        frame = frame.rename_axis([*["FID"] * (index.nlevels - 1), "IID"]).reset_index()
    elif index.name is not None or index.dtype.kind not in "iu":
        frame = frame.rename_axis("").reset_index(allow_duplicates=True)
    header = [format_cell(name).strip() for name in frame.columns]
    roles = _ColumnRoles.from_header(request, header, to_strings(frame.iloc[:_PROBE_ROW_COUNT, 0]))
    cells = {i: to_strings(frame.iloc[:, i]) for i in roles.metadata_indices}
    sample_file = roles.create_sample_file(request, cells, to_strings(index.get_level_values(-1)))
    snps = {i: snp for i, snp in enumerate(roles.snps) if snp}
    matrix, threshold = frame.iloc[:, list(snps)].to_numpy(), request.hard_call_threshold
    rows = pack_matrix("DataFrame", matrix, [*snps.values()], sample_file.metadata, threshold)
    return sample_file, rows


def _find_header(file: DelimitedFile) -> list[str]:
    """Return the header, or generate one if the first row holds calls."""
    for pattern, description in _OTHER_FORMATS.items():
        if any(re.match(pattern, row.text[:200].replace('"', ""), re.I) for row in file.head):
            raise SnpcoreError(f"{file.name}: expected a row for each sample, found {description}")

    def is_title(row: TextRow) -> bool:
        is_padded = file.width > 2 and not any(row.raw_cells[1:])
        is_comment = row.is_comment and row.width != file.width
        return is_padded or is_comment or row.width < file.width - 1

    def is_data(row: TextRow) -> bool:
        if is_title(row) or row is not first_row:
            return not is_title(row)
        # pandas numbers the columns that have no names.
        is_numbered = row.width > 3 and row.cells[-3:] == generate_names("", row.width)[-3:]
        return not is_numbered and _has_only_calls(row.cells[1:] or row.cells)

    if (first_row := next((row for row in file.head if not is_title(row)), None)) is None:
        raise SnpcoreError(f"{file.name}: expected a row for each sample, found none")
    if header := file.find_header(lambda row: row is first_row, is_data):
        return header
    del file.head[: file.head.index(first_row)]
    has_ids = _is_id_column(_get_first_cells(file))
    return ["IID"] * has_ids + generate_names("snp", file.width - has_ids)


def _get_first_cells(file: DelimitedFile) -> list[str]:
    return [normalize_cell(row.raw_cells[0]) for row in file.head[:_PROBE_ROW_COUNT]]


def _has_only_calls(cells: Sequence[Any]) -> bool:
    """Return whether each cell could be a genotype, in numbers or in letters."""
    try:
        for cell in set(cells):
            _core.io.CellParser([""], 0).read_list([cell])
    except SnpcoreError:
        return False
    return True


def _is_id_column(cells: Sequence[str]) -> bool:
    return len(set(cells)) > len(cells) / 2 and not _has_only_calls(cells)


def _check_orientation(
    request: ReadRequest, header: Sequence[str], first_cells: Sequence[str]
) -> None:
    has_snp_names = first_cells and all(map(_SNP_NAME.fullmatch, first_cells))
    has_snp_column = normalize_column_name(header[0]) in _SNP_COLUMN_KEYS
    if has_snp_names or (has_snp_column and not _has_only_calls(first_cells)):
        raise SnpcoreError(
            f"{request.path}: expected a row for each sample, found a row for each SNP "
            f"({format_examples(first_cells)}). The matrix is transposed"
        )
