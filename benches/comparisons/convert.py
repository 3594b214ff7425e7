"""Benchmark `snpcore convert` against `plink2 --make-bed`, both as whole processes."""

import filecmp
import sys
from collections.abc import Iterator
from pathlib import Path

from comparisons.readers import export_study
from timing import SHAPES, THREADS, Benchmark, SpeedRow, run_process, time_call

#: Each format's PLINK 2 options to write and to read it, and the target ratio.
FORMATS = {
    ".vcf.gz": ("--export vcf bgz", "--vcf {0}.vcf.gz", 2),
    ".bcf": ("--export bcf", "--bcf {0}.bcf", 2),
    ".bgen": ("--export bgen-1.2 bits=8", "--bgen {0}.bgen ref-last --sample {0}.sample", 2),
    ".pgen": ("--make-pgen", "--pfile {0}", 1),
}


def compare_speed(bench: Benchmark) -> Iterator[SpeedRow]:
    for n_samples, n_snps in SHAPES:
        source = bench.make_study(f"dummy{n_samples}x{n_snps}", n_snps, 0.01, n_samples)
        for suffix in FORMATS:
            yield compare_conversion(bench, source, suffix, f"{n_samples:,} x {n_snps:,}")


def compare_conversion(bench: Benchmark, source: Path, suffix: str, shape: str) -> SpeedRow:
    export_options, read_options, target_ratio = FORMATS[suffix]
    path, output = export_study(source, suffix, export_options), bench.directory / "converted"
    read_arguments = read_options.format(str(path).removesuffix(suffix)).split()
    options = "--threads", THREADS, "--out", output
    peer_seconds, _ = time_call(
        lambda: run_process("plink2", *read_arguments, "--make-bed", *options)
    )
    command = sys.executable, "-m", "snpcore", "convert", path, "--overwrite", *options
    seconds, _ = time_call(lambda: run_process(*command))
    assert filecmp.cmp(output.with_suffix(".bed"), source.with_suffix(".bed"), shallow=False)
    label = f"`snpcore convert`, {suffix}, {shape}"
    return SpeedRow(label, seconds, "`plink2 --make-bed`", peer_seconds, target_ratio)
