"""Time snpcore against peer tools on two threads, verify the results, and print the speedups.

Usage: python benches/speed.py DIRECTORY [NAME ...]
The benchmark study is generated in DIRECTORY. Each NAME is a module in benches/comparisons.
"""

import logging
import os
import sys
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

from snpcore import _core
from timing import Benchmark


def main(directory: str, *names: str) -> None:
    logging.disable(logging.WARNING)
    bench = Benchmark(Path(directory))
    module_names = sorted(
        path.stem for path in (Path(__file__).parent / "comparisons").glob("*.py")
    )
    print(f"CPU level: {_core.simd.get_cpu_level()}\n")
    print("| snpcore | Time | Peer | Time | Ratio | Target | With AVX2 |\n" + "|---" * 7 + "|")
    for name in names or module_names:
        compare_speed = import_module(f"comparisons.{name}").compare_speed
        rows = list(compare_speed(bench))
        avx2_ratios = [""] * len(rows)
        # The readers spend their time in third-party libraries, which ignore SNPCORE_CPU.
        is_dispatched = name not in ("readers", "tables")
        if is_dispatched and "avx2" in _core.simd.list_cpu_levels()[1:]:
            with patch.dict(os.environ, SNPCORE_CPU="avx2"):
                avx2_ratios = [f"{row.ratio:,.1f}x" for row in compare_speed(bench)]
        for row, ratio in zip(rows, avx2_ratios, strict=True):
            print(row, ratio, "|", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])
