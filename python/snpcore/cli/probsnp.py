from pathlib import Path
from typing import Any

from snpcore import probsnp, write_table
from snpcore.cli.options import derive_options
from snpcore.cli.outputs import define_output, print_result, write_tables
from snpcore.cli.study_options import pass_study
from snpcore.io.transaction import open_transaction

_N_SINGLE_SETTINGS = {
    "metavar": "N|fisher",
    "callback": lambda ctx, param, text: int(text) if text and text.isdecimal() else text,
}


@define_output("Output table with a row for each SNP.")
@define_output("Output table of the disease models.", "--models")
@define_output("Output table of the selected SNPs and their LD blocks.", "--selected")
@derive_options(probsnp, overrides={"n_single": _N_SINGLE_SETTINGS})
@pass_study
def run_command(
    out: Path | None, models: Path | None, selected: Path | None, **options: Any
) -> None:
    """Clumps the selected SNPs into LD blocks, and finds one- and two-locus disease models."""
    result, threads = probsnp(**options), options["threads"]
    with open_transaction():
        if out:
            write_table(result.columns, out, snps_of=result.study, threads=threads)
        write_tables((result.models, models), (result.selected, selected), threads=threads)
    print_result(repr(result))
