from pathlib import Path
from typing import Any

from snpcore import Study, write_table
from snpcore.association.scan import scan, scan_snps
from snpcore.cli.options import derive_options
from snpcore.cli.outputs import define_output, print_result
from snpcore.cli.study_options import pass_study
from snpcore.regression.null_model import NullModel
from snpcore.utils.logging import log


@define_output("Output table with a row for each SNP.", required=True)
@derive_options(scan)
@pass_study
def run_command(study: Study, out: Path, threads: int | None, **options: Any) -> None:
    """Runs a trend test on each SNP in DATA, and prints the genomic inflation factor (lambda)."""
    # `scan` returns a DataFrame. Calling its two steps avoids the import of pandas.
    covariates, strata = options.pop("covariates"), options.pop("strata")
    null_model = NullModel.from_study(study, covariates, strata, threads=threads, for_scan=True)
    null_model = null_model.with_structure(
        options.pop("structure"), options.pop("components"), screen=True
    )
    result = scan_snps(null_model, threads=threads, **options)
    write_table(result.columns, out, snps_of=result.study, rounded=True, threads=threads)
    print_result(f"Tested {result.study.n_snps:,} SNPs; lambda is {result.inflation:.3f}.")
    log.info(f"Wrote {out}")
