"""Measure how many planted faults the sample checks remove, and how many sound samples.

Usage: PYTHONPATH=tests python benches/sample_qc.py DIRECTORY DATA_DIRECTORY [REPLICATES]
Each replicate has 20 samples with the wrong sex and 20 contaminated ones.
"""

import logging
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import snpcore
from planted_faults import plant_faults
from populations import draw_children
from structured_studies import Design, write_genotypes

N_SNPS = 22_000
#: The fraction of the calls that differ from the contaminant's which become heterozygous.
CONTAMINATION_LEVELS = 0.15, 0.3, 0.6
DESIGNS = {
    "One population": Design((1000,), N_SNPS),
    "Two ancestries, Fst 0.15": Design((800, 200), N_SNPS, fst=0.15),
    "Admixed": Design((500, 500), N_SNPS, fst=0.15, is_admixed=True),
    "Three ancestries, with sibships": Design((500, 400, 100), N_SNPS, 0.1, sibling_fraction=0.3),
}


def iter_studies(
    directory: Path, data_directory: Path, seed: int
) -> Iterator[tuple[str, NDArray[np.int8], pd.DataFrame]]:
    """Yield each study's name, calls and SNPs. Some of the SNPs stand in for X."""
    rng = np.random.default_rng(seed)
    for name, design in DESIGNS.items():
        write_genotypes(directory / "sample_qc", design, seed)
        study = snpcore.read(directory / "sample_qc")
        calls, snps = study.to_numpy(), study.snps.replace({"chrom": {"22": "X"}})
        yield name, calls, snps
        if name.startswith("Two"):
            children = draw_children(rng, calls[:40], calls[-40:])
            yield "The same, with 40 children of both", np.vstack([calls[40:-40], children]), snps
            yield "Two ancestries, with 200 X SNPs", *select_200_x_snps(calls, snps)
    study = snpcore.read(data_directory / "exercise")
    is_x = np.arange(study.n_snps) >= 0.7 * study.n_snps
    calls, snps = study.to_numpy(), study.snps.assign(chrom=np.where(is_x, "X", "10"))
    yield "`exercise` (HapMap, two ancestries)", calls, snps
    yield "`exercise`, with 200 X SNPs", *select_200_x_snps(calls, snps)
    # Nine pairs of the mice are true duplicates.
    study = snpcore.read(data_directory / "mouse_hs1940")
    study = study.subset(snpcore.qc(study).samples["reason"] != "duplicate")
    calls, snps = study.to_numpy(), study.snps.replace({"chrom": {"2": "X"}})
    yield "Mice", calls, snps
    yield "Mice, with 200 X SNPs", *select_200_x_snps(calls, snps)


def select_200_x_snps(
    calls: NDArray[np.int8], snps: pd.DataFrame
) -> tuple[NDArray[np.int8], pd.DataFrame]:
    is_kept, x_snps = (
        (snps["chrom"] != "X").to_numpy(copy=True),
        np.flatnonzero(snps["chrom"] == "X"),
    )
    is_kept[x_snps[np.linspace(0, len(x_snps) - 1, 200).astype(int)]] = True
    return calls[:, is_kept], snps[is_kept].reset_index(drop=True)


def main(directory: str, data_directory: str, n_replicates: str = "5") -> None:
    logging.disable(logging.WARNING)
    rows = []
    for seed in range(int(n_replicates)):
        for name, calls, snps in iter_studies(Path(directory), Path(data_directory), seed):
            for level in CONTAMINATION_LEVELS:
                rng = np.random.default_rng([seed, len(rows)])
                study, faults = plant_faults(rng, calls, snps, contamination=level)
                is_removed = snpcore.qc(study).samples["reason"].notna().to_numpy()
                kinds = {
                    "Swaps": "sex",
                    f"Contaminated, {level:.0%}": "heterozygosity",
                    "Sound": "",
                }
                rows += [
                    (name, label, is_removed[faults == x].mean()) for label, x in kinds.items()
                ]
    table = pd.DataFrame(rows, columns=["study", "kind", "removed"])
    table = table.pivot_table("removed", "study", "kind", sort=False)
    print(table.to_string(float_format="{:.2%}".format))


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
