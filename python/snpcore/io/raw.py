"""The .raw files of `plink --recode A`. The counted allele, which ends a column's name, is a1."""

import re

from snpcore.data.transposition import create_transposer
from snpcore.data.variants import VariantRecord
from snpcore.errors import SnpcoreError, format_examples
from snpcore.io.pedigree import collect_samples, split_genotype_lines
from snpcore.io.request import ReadRequest, ReadResult
from snpcore.io.text_files import open_text
from snpcore.utils.runner import Runner

HEADER = ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE"]
#: The hard-call threshold for dosages, which is also PLINK 2's default.
_DEFAULT_THRESHOLD = 0.1
#: `include-alt` adds the other allele, as in rs1_A(/G).
_COLUMN_NAME = re.compile(r"(.+)_([^_(]+)(?:\(/(.+)\))?")


def read_file(request: ReadRequest, runner: Runner) -> ReadResult:
    request.reject_sidecars("a .raw lists its own SNPs and samples")
    path, threshold, samples = request.path, request.hard_call_threshold, []
    threshold = _DEFAULT_THRESHOLD if threshold is None else threshold
    with open_text(path, request.fam_options, runner) as file:
        lines = enumerate(file, 1)
        header = next(lines, (1, ""))[1].lstrip("#").split()
        if header[: len(HEADER)] != HEADER:
            actual = format_examples(header, len(HEADER)) or "nothing"
            raise SnpcoreError(f"{path}, line 1: expected {' '.join(HEADER)}, found {actual}")
        snps = [parse_column_name(path, name) for name in header[len(HEADER) :]]
        with create_transposer(path, request.filter_columns(snps), threshold) as transposer:
            for location, sample_cells, calls in split_genotype_lines(path, lines):
                transposer.add_sample(location, transposer.parser.read_words, calls)
                samples.append(sample_cells)
            sample_file = collect_samples(path, HEADER, samples, request.column_request)
            return sample_file, transposer.finish()


def parse_column_name(path: object, name: str) -> VariantRecord | None:
    """Return the SNP of a column, or None for the dominance terms of `--recode AD`."""
    if not (parts := _COLUMN_NAME.fullmatch(name)):
        raise SnpcoreError(f"{path}: expected a SNP and its allele, as in rs1_A, found '{name}'")
    return None if parts[2] == "HET" else ("0", 0, parts[1], parts[2], parts[3] or "0")
