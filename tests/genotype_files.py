"""Writers of small genotype files that do not use snpcore's own writers."""

from pathlib import Path

import numpy as np
import pandas as pd

from snpcore.prediction.model import Model
from snpcore.prediction.scoring import FREQUENCY_COLUMNS, WEIGHT_COLUMNS, Expert

VCF_HEADER = (
    "##fileformat=VCFv4.2\n"
    '##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'
    '##FORMAT=<ID=DS,Number=A,Type=Float,Description="">\n'
    '##FORMAT=<ID=GP,Number=G,Type=Float,Description="">\n'
    '##FORMAT=<ID=DP,Number=1,Type=Integer,Description="">\n'
    '##INFO=<ID=R2,Number=1,Type=Float,Description="">\n'
    '##INFO=<ID=END,Number=1,Type=Integer,Description="">\n'
)
ALLELE_PAIRS = ["AG", "CT", "GA", "TG", "AC", "AT", "CG"]


def draw_calls(n_samples, n_snps, seed=0, missing_rate=0.03):
    rng = np.random.default_rng(seed)
    calls = rng.binomial(2, rng.uniform(0.1, 0.9, n_snps), (n_samples, n_snps))
    return np.where(rng.random(calls.shape) < missing_rate, -1, calls).astype(np.int8)


def create_snp_table(n_snps):
    indices = np.arange(n_snps)
    a1, a2 = zip(*(ALLELE_PAIRS[snp % len(ALLELE_PAIRS)] for snp in indices), strict=True)
    coordinates = {"chrom": (1 + 3 * indices // n_snps).astype(str), "pos": 1000 + 10 * indices}
    return pd.DataFrame(coordinates | {"id": [f"rs{snp}" for snp in indices], "a1": a1, "a2": a2})


def format_fam_rows(status):
    return [f"f{index} s{index} 0 0 {1 + index % 2} {value}" for index, value in enumerate(status)]


def write_bed(prefix, calls, snps=None, fam=None):
    calls = np.asarray(calls)
    snps = create_snp_table(calls.shape[1]) if snps is None else snps
    codes = np.pad(np.array([3, 2, 0, 1])[calls.T], ((0, 0), (0, -len(calls) % 4)))
    packed_bytes = codes.reshape(len(codes), -1, 4) @ [1, 4, 16, 64]
    bed = Path(f"{prefix}.bed")
    bed.write_bytes(b"\x6c\x1b\x01" + packed_bytes.astype(np.uint8).tobytes())
    bim = snps.assign(cm=0)[["chrom", "id", "cm", "pos", "a1", "a2"]]
    bim.to_csv(f"{prefix}.bim", sep="\t", header=False, index=False)
    fam = fam or format_fam_rows(1 + np.arange(len(calls)) // 2 % 2)
    Path(f"{prefix}.fam").write_text("\n".join(fam) + "\n")
    return bed


def write_vcf(path, *records, info=None):
    """Each record is 'CHROM POS ID REF ALT FORMAT calls...'. `info` maps IDs to INFO columns."""
    rows = [record.split() for record in records]
    samples = [f"s{index}" for index in range(len(rows[0]) - 6)]
    header = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *samples]
    lines = [header] + [
        [*row[:5], ".", ".", (info or {}).get(row[2], "."), *row[5:]] for row in rows
    ]
    contigs = "".join(f"##contig=<ID={name}>\n" for name in dict.fromkeys(row[0] for row in rows))
    path.write_text(VCF_HEADER + contigs + "".join("\t".join(line) + "\n" for line in lines))
    return path


def create_model(snps, seed=0):
    """Return a model with random weights per genotype, so that indexing errors cannot cancel."""
    snps = snps.reset_index(drop=True)
    weights = np.random.default_rng(seed).normal(0, 0.3, (len(snps), 4)) * [1, 1, 1, 0]
    snps[WEIGHT_COLUMNS], snps[FREQUENCY_COLUMNS] = weights, [0.3, 0.4, 0.3, 0.0]
    return Model("nbc", (Expert(-0.2, snps),), case_share=0.4, threshold=0.4, n_training=100)


def compute_log_odds(model, calls):
    """Score `calls`, which has one column per SNP of `model`."""
    weights = model.snps[WEIGHT_COLUMNS].to_numpy()
    return model.intercept + weights[np.arange(len(weights)), np.asarray(calls)].sum(axis=1)


def swap_calls(calls):
    return np.where(calls < 0, -1, 2 - calls)
