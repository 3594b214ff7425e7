"""Measure the peak resident memory of a scan of 5 million imputed SNPs in 2,000 samples.

Usage: python benches/imputed_memory.py DIRECTORY
The BGEN takes 4 GB. The peak includes any mapped files.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

from imputed_studies import make_imputed_study

SCAN_CODE = "import snpcore, sys; snpcore.scan(snpcore.read(sys.argv[1]), covariates=sys.argv[2])"


def main(directory: str) -> None:
    path = make_imputed_study(Path(directory) / "imputed5m", 2000, 5_000_000)
    covariates, output = path.with_suffix(".covariates.tsv"), path.with_suffix(".scan.tsv")
    commands = {
        "snpcore scan": [
            "-m",
            "snpcore",
            "scan",
            path,
            "--covariates",
            covariates,
            "--out",
            output,
        ],
        "snpcore.scan": ["-c", SCAN_CODE, path, covariates],
    }
    for name, arguments in commands.items():
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, *arguments], stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        print(f"{name}: {time.perf_counter() - start:.0f} s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
