from itertools import count
from pathlib import Path
from typing import Any

from snpcore import run, simulate
from snpcore.cli.options import derive_options
from snpcore.cli.outputs import print_result
from snpcore.cli.run import define_directory
from snpcore.report.directory import list_existing_results
from snpcore.utils.logging import log


@define_directory(default_text="the first of demo, demo-2, ... without earlier results")
@derive_options(run, "overwrite", "seed", "threads")
def run_command(out: Path | None, overwrite: bool, **options: Any) -> None:
    """The study has 600 cases, 600 controls and 10,000 SNPs, of which eight are causal."""
    if out is None:
        paths = (Path("demo" if n == 1 else f"demo-{n}") for n in count(1))
        out = next(path for path in paths if overwrite or not list_existing_results(path))
    study = simulate(600, 600, 10_000, causal=8, heritability=0.4, **options)
    analysis = run(study, out, overwrite=overwrite, repeats=3, reproduce=True, **options)
    causal_ids = ", ".join(study.effects.sort_values("variance", ascending=False)["id1"])
    print_result(f"\n{analysis}\n\nCausal SNPs, by descending variance: {causal_ids}")
    log.info(f"Wrote {out / 'report.html'}")
