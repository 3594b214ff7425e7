"""PLINK's text files, .ped and .map. The rarer allele is a1."""

from dataclasses import replace
from pathlib import Path

from snpcore import _core
from snpcore.data.table_options import TableOptions
from snpcore.data.transposition import create_transposer
from snpcore.data.variants import VariantRecord
from snpcore.errors import SnpcoreError
from snpcore.io.pedigree import FAM_HEADER, collect_samples, split_genotype_lines
from snpcore.io.request import ReadRequest, ReadResult
from snpcore.io.text_files import open_text
from snpcore.utils.runner import Runner


def read_file(request: ReadRequest, runner: Runner) -> ReadResult:
    request.reject_sidecars("a .ped lists its own samples", bim=False)
    path, snps = request.path, _read_map(request.variant_path, request.fam_options)
    samples, is_compound = [], None
    with (
        open_text(path, request.fam_options, runner) as lines,
        create_transposer(path, request.filter_columns(snps)) as transposer,
    ):
        for location, sample_cells, calls in split_genotype_lines(path, enumerate(lines, 1)):
            # PLINK's compound genotypes have no space between the two alleles.
            is_compound = len(calls.split()) == len(snps) if is_compound is None else is_compound
            transposer.add_sample(location, transposer.parser.read_alleles, calls, is_compound)
            samples.append(sample_cells)
        sample_file = collect_samples(path, FAM_HEADER, samples, request.column_request)
        return sample_file, replace(transposer.finish(), chromosomes={x[0] for x in snps})


def _read_map(path: Path, options: TableOptions) -> list[VariantRecord]:
    snps: list[VariantRecord] = []
    width = None
    with open_text(path, options) as lines:
        for lineno, line in enumerate(lines, 1):
            if not (fields := line.split()) or line.startswith("#"):
                continue
            # The centimorgans may be omitted, but then from every line.
            width = width or min(max(len(fields), 3), 4)
            position = _core.io.parse_position(fields[-1].encode())
            if len(fields) != width or position is None:
                raise SnpcoreError(
                    f"{path}, line {lineno}: expected chromosome, ID, centimorgans and position, "
                    f"found '{line.strip()[:80]}'"
                )
            snps.append((fields[0], position, fields[1], "0", "0"))
    if not snps:
        raise SnpcoreError(f"{path}: expected SNPs, found none")
    return snps
