"""Writes a study as a PLINK 1 or PLINK 2 binary fileset."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from snpcore import _core
from snpcore.data.dosages import iter_dosage_arrays
from snpcore.data.packed import BED_HEADER
from snpcore.data.study import Study
from snpcore.errors import SnpcoreError, escape_surrogates, format_examples, require_library
from snpcore.io.output_paths import FILESET_EXTENSIONS, Output, check_outputs, normalize_prefix
from snpcore.io.text_files import PathLike
from snpcore.io.transaction import stage_output
from snpcore.utils.arguments import check_argument_types
from snpcore.utils.logging import ConfidentialText, log
from snpcore.utils.runner import Runner, create_runner

_BYTES_PER_CHUNK = 1 << 23
_PSAM_HEADER = "#FID\tIID\tPAT\tMAT\tSEX\tPHENO1\n"
_PVAR_HEADER = (
    b'##INFO=<ID=R2,Number=1,Type=Float,Description="Imputation quality">\n'
    b"#CHROM\tPOS\tID\tREF\tALT\tINFO\n"
)


@check_argument_types
def write_plink(
    study: Study, prefix: PathLike, *, overwrite: bool = False, threads: int | None = None
) -> Path:
    """Write a study as a PLINK 1 binary fileset (.bed, .bim and .fam).

    The three files are written atomically. The .fam has the binary status, coded 1 for a control,
    2 for a case and -9 if it is unknown. Multi-allelic sites are not written.

    Parameters
    ----------
    study : Study
        Genotypes and case-control status.
    prefix : path
        Prefix of the .bed, .bim and .fam files to write.
    overwrite : bool
        Replace an existing fileset. The study's own input files are never replaced.
    threads : int, optional
        Number of threads. Results do not depend on it. Default: all available.

    Returns
    -------
    Path
        Path of the .bed.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(20, 30, 100)
    >>> snpcore.write_plink(study.subset(snps=range(10)), "subset", overwrite=True).name
    'subset.bed'
    """
    outputs = _check_fileset(study, prefix, "bed", overwrite)
    if study.has_dosages:
        log.warning("A .bed holds only hard calls; write_pgen (--out PREFIX.pgen) keeps dosages.")
    chunk_runner, rows = Runner(threads), study.rows
    with ExitStack() as stack, create_runner(threads, "Writing") as runner:
        paths = [stack.enter_context(stage_output(x, overwrite=overwrite)) for x in outputs]
        bed, bim, fam = (stack.enter_context(path.open("wb")) for path in paths)
        fam.write(escape_surrogates(_format_fam(study)).encode())
        pool = stack.enter_context(ThreadPoolExecutor(1))
        pending_write = pool.submit(bed.write, BED_HEADER)
        for snps, chunk in study.packed.iter_chunks(_BYTES_PER_CHUNK):
            packed_rows = _core.genotype.repack_samples(chunk_runner, chunk, study.sample_indices)
            # Each chunk is written while the next is decoded.
            pending_write.result()
            pending_write = pool.submit(bed.write, packed_rows.data)
            bim.write(study.snp_table.format_bim(chunk_runner, rows[snps]))
            runner.report_progress(snps.stop, len(rows))
        pending_write.result()
    return Path(outputs[0].path)


@check_argument_types
def write_pgen(
    study: Study, prefix: PathLike, *, overwrite: bool = False, threads: int | None = None
) -> Path:
    """Write a study as a PLINK 2 binary fileset (.pgen, .pvar and .psam), with its dosages.

    It needs pgenlib. The three files are written atomically, with a1 as ALT and the imputation
    quality that the input gave as `R2`. A .pgen holds dosages to 1/16,384, and no genotype
    probabilities or phase. Multi-allelic sites are not written.

    Parameters
    ----------
    study : Study
        Genotypes and case-control status.
    prefix : path
        Prefix of the .pgen, .pvar and .psam files to write.
    overwrite : bool
        Replace an existing fileset. The study's own input files are never replaced.
    threads : int, optional
        Number of threads. Results do not depend on it. Default: all available.

    Returns
    -------
    Path
        Path of the .pgen.

    Examples
    --------
    >>> import snpcore
    >>> snpcore.write_pgen(snpcore.simulate(20, 30, 100), "study", overwrite=True).name
    'study.pgen'
    """
    pgenlib = require_library("pgenlib", "writing .pgen")
    outputs = _check_fileset(study, prefix, "pgen", overwrite)
    with ExitStack() as stack:
        pgen, pvar, psam = (
            stack.enter_context(stage_output(x, overwrite=overwrite)) for x in outputs
        )
        psam.write_bytes(escape_surrogates(_PSAM_HEADER + _format_fam(study)).encode())
        pvar.write_bytes(_PVAR_HEADER + study.snp_table.format_pvar(study.rows))
        # Only REF and ALT columns say which allele is the reference.
        is_provisional, shape = study.allele_source != "reference", (study.n_samples, study.n_snps)
        try:
            writer = pgenlib.PgenWriter(
                os.fsencode(pgen), *shape, is_provisional, dosage_present=study.has_dosages
            )
            _append_genotypes(writer, study, threads)
            writer.close()
        except RuntimeError as error:
            raise SnpcoreError(
                f"{outputs[0].path}: expected to write it, found: {error}"
            ) from error
    return Path(outputs[0].path)


def choose_fileset(prefix: PathLike) -> str:
    """Return the format that `prefix` asks for: "pgen" if it has that extension, or else "bed"."""
    return "pgen" if str(prefix).endswith(".pgen") else "bed"


def list_fileset_outputs(prefix: PathLike, fileset: str) -> list[Output]:
    name = normalize_prefix(prefix)
    return [Output(name + extension, "genotypes") for extension in FILESET_EXTENSIONS[fileset]]


def _check_fileset(study: Study, prefix: PathLike, fileset: str, overwrite: bool) -> list[Output]:
    if not (study.n_samples and study.n_snps):
        raise SnpcoreError(f"expected samples and SNPs to write, found {study}")
    if (extension := Path(prefix).suffix) in (".bed", ".pgen") and extension != f".{fileset}":
        raise SnpcoreError(
            f"{prefix}: expected a prefix or .{fileset}, found the extension {extension}"
        )
    outputs = list_fileset_outputs(prefix, fileset)
    check_outputs(outputs, study.input_paths, overwrite=overwrite)
    return outputs


def _append_genotypes(writer: Any, study: Study, threads: int | None) -> None:
    """Append every SNP to a `PgenWriter`, which takes -9 for a missing genotype."""
    if study.has_dosages:
        for _, values in iter_dosage_arrays(study.packed, threads, "Writing"):
            dosages = values[:, 0].take(study.sample_indices, axis=1)
            writer.append_dosages_batch(np.where(np.isnan(dosages), -9, dosages))
        return
    with create_runner(threads, "Writing") as runner:
        for snps, chunk in study.packed.iter_chunks(_BYTES_PER_CHUNK):
            calls = _core.genotype.unpack_calls(Runner(threads), chunk, study.sample_indices)
            writer.append_biallelic_batch(np.where(calls < 0, np.int8(-9), calls))
            runner.report_progress(snps.stop, study.n_snps)


def _format_fam(study: Study) -> str:
    metadata, sample_indices = study.sample_metadata, study.sample_indices
    fid, iid = (ids[sample_indices].tolist() for ids in (metadata.fid, metadata.iid))
    if metadata.sid is not None and len(set(zip(fid, iid, strict=True))) < len(iid):
        log.warning("A .fam has no SID column, so the samples are named IID_SID.")
        iid = list(map("_".join, zip(iid, metadata.sid[sample_indices], strict=True)))
    if ids_with_spaces := [name for name in fid + iid if len(name.split()) > 1]:
        if bad_ids := [repr(name)[1:-1] for name in ids_with_spaces if set(name) & set("\t\r\n")]:
            actual = format_examples(bad_ids)
            raise SnpcoreError(f"expected IDs with no tab or line break, found {actual}")
        examples = ConfidentialText(f", such as {format_examples(ids_with_spaces)}")
        log.warning("PLINK cannot read IDs with spaces%s; snpcore can.", examples)
    parents = ["0\t0"] * len(iid) if metadata.parents is None else metadata.parents[sample_indices]
    status_codes = np.array(["1", "2", "-9"])[study.status].tolist()
    sex = metadata.sex[sample_indices].tolist()
    columns = [name or "0" for name in fid], iid, parents, sex, status_codes
    return "".join("{}\t{}\t{}\t{}\t{}\n".format(*row) for row in zip(*columns, strict=True))
