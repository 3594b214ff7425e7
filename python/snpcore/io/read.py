"""Reads a study from files. Each format has a module in this package with a `read_file`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from snpcore.data import chromosomes
from snpcore.data.cells import to_pandas
from snpcore.data.file_version import FileVersion
from snpcore.data.packed import DecodedRows
from snpcore.data.row_buffer import GenotypeRows
from snpcore.data.row_cache import RowCache
from snpcore.data.samples import SampleMetadata
from snpcore.data.study import Study
from snpcore.data.table_options import OptionValue, build_table_options
from snpcore.errors import SnpcoreError
from snpcore.io.columns import ColumnRequest
from snpcore.io.formats import find_genotype_files, get_format, list_fileset
from snpcore.io.id_lists import IdList, select_samples
from snpcore.io.pedigree import SampleFile
from snpcore.io.request import ReadRequest, ReadResult
from snpcore.io.sample_table import SampleTable, read_sample_table
from snpcore.io.sex import read_sex
from snpcore.io.status import StatusLabels, assign_status, describe_columns
from snpcore.io.text_files import PathLike, list_table_paths, record_input, to_path
from snpcore.io.variant_filter import SnpSelection
from snpcore.utils.arguments import check_integer, check_range
from snpcore.utils.arrays import ByteArray, IntArray
from snpcore.utils.logging import log, suppress_logging
from snpcore.utils.runner import create_runner

if TYPE_CHECKING:
    import pandas as pd


def read(
    path: "PathLike | Iterable[PathLike] | pd.DataFrame",
    *,
    pheno: PathLike | ArrayLike | Mapping[str, object] | None = None,
    column: str | int | None = None,
    case: StatusLabels = None,
    control: StatusLabels = None,
    sex: PathLike | ArrayLike | Mapping[str, object] | None = None,
    keep: IdList = None,
    remove: IdList = None,
    extract: IdList = None,
    exclude: IdList = None,
    region: str | Iterable[str] | None = None,
    bim: PathLike | None = None,
    fam: PathLike | None = None,
    id_column: OptionValue = None,
    sheet: OptionValue = None,
    encoding: OptionValue = None,
    categorical: str | Iterable[str] | None = None,
    hard_call_threshold: float | None = None,
    for_snps: "pd.DataFrame | None" = None,
    autosomes: int | None = None,
    sex_chromosomes: bool = False,
    threads: int | None = None,
) -> Study:
    """Read a case-control study from genotype files or a DataFrame.

    The formats are PLINK 1 (.bed, .ped, .raw), PLINK 2 (.pgen), VCF, BCF, BGEN, and a matrix of
    samples x SNPs (.csv, .tsv, .txt, .xlsx). The extension determines the format. A .bed is
    memory-mapped, and the hard calls of every other format are decoded to a temporary file. The
    dosages of a VCF, BCF, BGEN or .pgen are streamed from it, so it must not change while in use.

    Parameters
    ----------
    path : path, list of paths or DataFrame
        Genotype file, or its prefix. For one file per chromosome, several files or a pattern such
        as "chr*.bed". Every file must have the same samples in the same order.
    pheno : path, DataFrame, Series, dict or array_like, optional
        Table of case-control status, matched by sample ID. Default: the study's own sample file.
    column : str, optional
        Name of the column that holds the status. Default: the only phenotype column, or the one
        with a name such as "status".
    case : label or list of labels, optional
        Status label of cases. Default: inferred from codings such as 1/2, 0/1 and yes/no.

        If both `case` and `control` are given, samples with any other label have no status.
    control : label or list of labels, optional
        Status label of controls. Default: inferred from the coding and the label of cases.
    sex : path, DataFrame, Series, dict or array_like, optional
        Table of recorded sex, matched by sample ID: 1, M or male, and 2, F or female. Of several
        columns, the one named "sex" is used. Default: the study's own sample file.
    keep : path, DataFrame or list of str, optional
        IDs of the samples to keep. Default: all samples.
    remove : path, DataFrame or list of str, optional
        IDs of the samples to remove. Default: none.
    extract : path, DataFrame or list of str, optional
        IDs of the SNPs to keep. Default: all SNPs.
    exclude : path, DataFrame or list of str, optional
        IDs of the SNPs to remove. Default: none.
    region : str or list of str, optional
        Genomic region to keep, such as "6", "1-22" or "chr6:25000000-34000000". Default: the whole
        genome.
    bim : path, optional
        Variant file (.bim, .pvar or .map). Default: the one with the genotype file's prefix.
    fam : path, optional
        Sample file (.fam, .psam or .sample). Default: the one with the genotype file's prefix.
    id_column : str, int or dict, optional
        Name or number (from 1) of a table's column of sample IDs. Default: IID, or else the column
        that holds the study's IDs.

        This option, `sheet` and `encoding` apply to every table, including the `covariates`,
        `strata` and `groups` that later calls take for this study. A dict sets them per argument,
        as in ``{"pheno": 2}``. The key "data" is a genotype matrix, and "fam" is the study's own
        sample file, to which only a dict applies.
    sheet : str or dict, optional
        Name of the sheet to read from a workbook. Default: the first visible sheet.

        A dict sets it per argument, as for `id_column`.
    encoding : str or dict, optional
        Character encoding of a text table, such as "cp1252" or "utf-16". Default: UTF-8.

        A dict sets it per argument, as for `id_column`.
    categorical : str or list of str, optional
        Name of a covariate to read as categories, even if its values are numbers. Default: the
        type is inferred from the values.
    hard_call_threshold : float, optional
        Replace dosages by hard calls: one within this distance of 0, 1 or 2 is called, and others
        are missing. Default: dosages are kept, except that a .raw is called at 0.1.
    for_snps : DataFrame, optional
        Table with the `id` and `pos` of the only SNPs that are needed, such as `Model.all_snps`.
        Other SNPs may be skipped without decoding. Default: all SNPs are needed.
    autosomes : int, optional
        Number of autosomes of the species. Default: 22, or the highest chromosome number if it
        exceeds 26.
    sex_chromosomes : bool
        Use X, Y and MT in every analysis, all of which then adjust for sex. Otherwise X is used
        only in single-SNP tests.
    threads : int, optional
        Number of threads. Results do not depend on it. Default: all available.

    Returns
    -------
    Study
        The selected samples and SNPs, with their status. A study without a binary status can be
        scored, but not analysed.

    Examples
    --------
    >>> import snpcore
    >>> _ = snpcore.simulate(20, 30, 200, out="example", overwrite=True)
    >>> snpcore.read("example.bed")
    example.bed: 50 samples (20 cases, 30 controls), 200 SNPs
    >>> snpcore.read("example", region="2", exclude=["snp101"]).n_snps
    99
    """
    if autosomes is not None:
        check_integer("autosomes", autosomes, 1, chromosomes.MAX_AUTOSOMES)
    if hard_call_threshold is not None:
        check_range("hard_call_threshold", hard_call_threshold, 0, 0.5)
    if threads is not None:
        check_integer("threads", threads, 1, 4096)
    options = build_table_options(id_column, sheet, encoding, categorical)
    snp_selection = SnpSelection.from_arguments(extract, exclude, region, options)
    status_request = ColumnRequest("status", () if column is None else (str(column),))
    request = ReadRequest(
        Path("DataFrame"),
        bim=None if bim is None else to_path("bim", bim),
        fam=None if fam is None else to_path("fam", fam),
        hard_call_threshold=hard_call_threshold,
        column=None if column is None else str(column),
        column_request=status_request if pheno is None else ColumnRequest(),
        data_options=options["data"],
        fam_options=options["fam"],
        threads=threads,
        autosomes=autosomes,
        variant_filter=snp_selection.create_filter(
            for_snps, autosomes or chromosomes.HUMAN_AUTOSOMES
        ),
    )
    input_paths = list_table_paths(pheno, sex, keep, remove, extract, exclude, bim, fam)
    if hasattr(source := to_pandas(path), "columns"):
        from snpcore.io.matrix import read_frame

        sample_file, rows = read_frame(request, source)
        name, parts = "DataFrame", [rows]
    else:
        paths = find_genotype_files(source)
        name = str(paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
        sample_file, parts = _read_files(paths, request)
        input_paths += [sidecar.absolute() for file in paths for sidecar in list_fileset(file)]
    for input_path in input_paths:
        record_input(input_path)
    study = replace(
        Study.from_parts(name, sample_file.metadata, parts),
        autosomes=autosomes or _infer_autosomes(parts),
        sex_chromosomes=sex_chromosomes,
        table_options=options,
        input_paths=tuple(input_paths),
    )
    if request.variant_filter is None and not len(study.snp_table):
        raise SnpcoreError(f"{name}: expected SNPs, found none")
    if pheno is None:
        is_plink_coded = sample_file.is_plink_coded
        table = SampleTable(sample_file.name, None, sample_file.columns, None, is_plink_coded)
        table_rows: IntArray = np.arange(study.n_samples)
    else:
        table, table_rows = read_sample_table(study, pheno, "pheno", status_request)
        if len(table.columns) != 1:
            raise SnpcoreError(describe_columns(table))
    study = assign_status(study, table, table_rows, case, control)
    if sex is not None:
        study = study.with_sex(read_sex(study, sex))
    return snp_selection.apply(select_samples(study, keep, remove), log_counts=for_snps is None)


def _infer_autosomes(parts: list[GenotypeRows]) -> int | None:
    names = [name for part in parts for name in (*part.chromosomes, *part.snp_table.run_names)]
    if (n_autosomes := chromosomes.count_autosomes(names)) == chromosomes.HUMAN_AUTOSOMES:
        return None
    log.info(
        f"Chromosome {n_autosomes} is not human, so every numbered chromosome counts as an "
        "autosome; autosomes= (--autosomes) sets their number."
    )
    return n_autosomes


def _read_files(paths: list[Path], request: ReadRequest) -> tuple[SampleFile, list[GenotypeRows]]:
    if request.bim is not None and len(paths) > 1:
        raise SnpcoreError(f"bim: expected one genotype file for this .bim, found {len(paths)}")
    # Only the first file's samples are retained, to limit memory in large studies.
    parts: list[GenotypeRows] = []
    for path in paths:
        file_request, version = replace(request, path=path), FileVersion.from_path(path)
        sample_file, genotypes = _read_file(file_request)
        version.check_unchanged()
        if not parts:
            first_samples = sample_file
        else:
            _check_same_samples(paths[0].name, first_samples.metadata, path, sample_file.metadata)
        if isinstance(genotypes.rows, np.ndarray | RowCache):
            decode_rows = partial(_decode_worker_rows, file_request.to_absolute(), version)
            genotypes = replace(genotypes, rows=DecodedRows(decode_rows, genotypes.rows))
        parts.append(genotypes)
    return first_samples, parts


def _read_file(request: ReadRequest) -> ReadResult:
    module = import_module(f"{__package__}.{get_format(request.path)}")
    with create_runner(request.threads, f"Reading {request.path.name}") as runner:
        result: ReadResult = module.read_file(request, runner)
    return result


@lru_cache(maxsize=64)
def _decode_worker_rows(request: ReadRequest, version: FileVersion) -> ByteArray | RowCache:
    """Decode a file once per worker, which receives the same study with each task."""
    version.check_unchanged()
    with suppress_logging():
        rows = _read_file(request)[1].rows
    version.check_unchanged()
    assert isinstance(rows, np.ndarray | RowCache)
    return rows


def _check_same_samples(
    first_name: str, expected: SampleMetadata, path: Path, actual: SampleMetadata
) -> None:
    if len(actual.iid) != len(expected.iid):
        raise SnpcoreError(
            f"{path}: expected the {len(expected.iid):,} samples of {first_name}, "
            f"found {len(actual.iid):,}"
        )
    is_different = (actual.iid != expected.iid) | (actual.fid != expected.fid)
    if actual.sid is not None and expected.sid is not None:
        is_different |= actual.sid != expected.sid
    if is_different.any():
        index = int(is_different.argmax())
        raise SnpcoreError(
            f"{path}: expected the samples of {first_name} in the same order, with "
            f"'{expected.fid[index]} {expected.iid[index]}' as sample {index + 1}, "
            f"found '{actual.fid[index]} {actual.iid[index]}'"
        )
