"""Simulated imputed studies, written as 8-bit BGEN with zlib, as the UK Biobank's are."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, logit

N_CHROMOSOMES, N_COVARIATES, N_CAUSAL = 22, 12, 20
#: At most this many distinct genotypes are drawn. A larger study repeats each SNP at adjacent
#: positions, which saves none of the work of decoding and testing it.
MAX_DISTINCT_GENOTYPES = 1 << 26


def make_imputed_study(prefix: Path, n_samples: int, n_snps: int, seed: int = 1) -> Path:
    """Write PREFIX.bgen, .sample and .covariates.tsv, unless they exist, and return the first."""
    path = prefix.with_suffix(".bgen")
    if prefix.with_suffix(".sample").exists():
        return path
    rng, n_distinct = np.random.default_rng(seed), min(n_snps, MAX_DISTINCT_GENOTYPES // n_samples)
    covariates, payloads = rng.normal(size=(n_samples, N_COVARIATES)), []
    liability = rng.normal(size=n_samples) + 0.15 * covariates.sum(axis=1)
    for index in range(n_distinct):
        copies, payload = _draw_snp(rng, n_samples)
        payloads.append(payload)
        liability += 0.4 * copies * (index % (n_distinct // N_CAUSAL) == 0)
    with path.open("wb") as file:
        file.write(struct.pack("<4I4sI", 20, 20, n_snps, n_samples, b"bgen", 2 << 2 | 1))
        for index in range(n_snps):
            chrom, offset = divmod(index, -(-n_snps // N_CHROMOSOMES))
            for text in b"", b"rs%d" % index, b"%d" % (chrom + 1):
                file.write(struct.pack("<H", len(text)) + text)
            file.write(struct.pack("<IHIcIc", 1 + 500 * offset, 2, 1, b"A", 1, b"G"))
            file.write(payloads[index * n_distinct // n_snps])
    ids = pd.DataFrame({"FID": [f"s{i}" for i in range(n_samples)]}).assign(IID=lambda x: x["FID"])
    table = ids.assign(**{f"c{i}": column for i, column in enumerate(covariates.T)})
    table.to_csv(prefix.with_suffix(".covariates.tsv"), sep="\t", index=False)
    lines = (f"s{i} s{i} 0 {int(x)}\n" for i, x in enumerate(liability > np.median(liability)))
    prefix.with_suffix(".sample").write_text("ID_1 ID_2 missing status\n0 0 0 B\n" + "".join(lines))
    return path


def _draw_snp(rng: np.random.Generator, n_samples: int) -> tuple[NDArray[np.int64], bytes]:
    """Return true copies of the first allele, and the payload of their posterior probabilities.

    Each haplotype is observed with normal noise. The MAF is 0.5% to 50%, and r² about 0.5 to 1.
    """
    frequency, separation = 0.5 * 100 ** -rng.random(), rng.uniform(3, 8)
    alleles = rng.random((2, n_samples)) < frequency
    signals = separation * (alleles - 0.5) + rng.normal(size=alleles.shape)
    first, second = expit(logit(frequency) + separation * signals)
    bounds = np.rint(255 * np.array([first * second, first + second - first * second]))
    values = np.diff(bounds, axis=0, prepend=0).T.astype(np.uint8).tobytes()
    block = struct.pack("<IH2B", n_samples, 2, 2, 2) + b"\2" * n_samples + b"\0\x08" + values
    data = zlib.compress(block)
    return alleles.sum(axis=0), struct.pack("<2I", len(data) + 4, len(block)) + data
