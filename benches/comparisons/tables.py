"""Benchmark reading one column of a biobank phenotype table against PLINK 2 and pandas."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import snpcore
from timing import Benchmark, SpeedRow, run_process, time_call

SAMPLE_COUNT, COLUMN_COUNT = 500_000, 200
#: Prints the peak resident memory in KiB. `ru_maxrss` would include this process's before `exec`.
MEMORY_SCRIPT = """
import pathlib, sys, snpcore
snpcore.read(sys.argv[1], pheno=sys.argv[2], column="status")
print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""


def compare_speed(bench: Benchmark) -> Iterator[SpeedRow]:
    prefix = bench.make_study("biobank", 8, 0, SAMPLE_COUNT)
    status = np.random.default_rng(0).integers(0, 2, SAMPLE_COUNT)
    path = write_wide_table(prefix, status)
    seconds, study = time_call(lambda: snpcore.read(prefix, pheno=path, column="status"))
    np.testing.assert_array_equal(study.status, status)
    megabytes = int(run_process(sys.executable, "-c", MEMORY_SCRIPT, prefix, path)) / 1024
    label = f"`read`, 1 of {COLUMN_COUNT} columns, {SAMPLE_COUNT:,} samples ({megabytes:.0f} MB)"

    columns = ["IID", "status"]
    peer_seconds, _ = time_call(lambda: pd.read_table(path, usecols=columns, dtype=str))
    yield SpeedRow(label, seconds, "`pandas.read_table(usecols=)`", peer_seconds, round(1 / 1.5, 2))
    options = "--pheno", path, "--pheno-name", "status", "--make-just-fam"
    yield SpeedRow(
        "The same", seconds, "`plink2 --pheno`", bench.time_plink("plink2", prefix, *options), 2
    )


def write_wide_table(prefix: Path, status: np.ndarray) -> Path:
    path = prefix.with_suffix(".pheno.tsv")
    if not path.exists():
        values = np.random.default_rng(1).normal(size=(1000, COLUMN_COUNT - 2)).round(2)
        rows = ["\t".join(map(str, row)) for row in values]
        with path.open("w") as file:
            print("IID", "status", *(f"c{i}" for i in range(values.shape[1])), sep="\t", file=file)
            for index, iid in enumerate(snpcore.read(prefix).samples["iid"]):
                print(iid, status[index] + 1, rows[index % len(rows)], sep="\t", file=file)
    return path
