from pathlib import Path
from typing import Any

import click

from snpcore import qc, write_plink, write_table
from snpcore.cli.options import derive_options
from snpcore.cli.outputs import (
    define_prefix,
    format_file_names,
    get_table_path,
    print_result,
    write_fileset,
)
from snpcore.cli.study_options import pass_study
from snpcore.io.output_paths import Output
from snpcore.io.transaction import open_transaction, stage_output
from snpcore.quality.result import CHECK_TABLES, QcResult
from snpcore.utils.logging import log

_TABLE_NAMES = ("snps", "samples", *CHECK_TABLES, "relatives", "components")
_PLOT_NAME = "samples.svg"


@define_prefix((*_TABLE_NAMES, _PLOT_NAME), has_fileset=True)
@derive_options(write_plink, "overwrite")
@click.option("--bed/--no-bed", default=True, help="Write the filtered study as PLINK files.")
@click.option("--plot/--no-plot", default=True, help="Draw the checks of the samples.")
@click.option(
    "--components",
    type=int,
    help="Number of principal components to write.  [default: those that show ancestry]",
)
@derive_options(qc)
@pass_study
def run_command(
    out: Path, overwrite: bool, components: int | None, bed: bool, plot: bool, **options: Any
) -> None:
    """Writes the filtered study, tables of SNPs, samples, relatives and principal components, and a
    table and a plot of each check of the samples.

    A minimum of 0 disables a filter.
    """
    result, threads = qc(**options), options["threads"]
    pc_table = result.structure.compute_components(components)
    tables = [pc_table if name == "components" else getattr(result, name) for name in _TABLE_NAMES]
    with open_transaction():
        for name, table in zip(_TABLE_NAMES, tables, strict=True):
            write_table(table, get_table_path(out, name), rounded=True, threads=threads)
        if bed:
            write_fileset(result.study, out, overwrite=overwrite, threads=threads)
        if plot:
            _write_plots(result, get_table_path(out, _PLOT_NAME))
    print_result(result)
    print_result(f"Pairs of close relatives left: {len(result.relatives):,}")
    print_result(f"Ancestry outliers, which are kept: {len(result.ancestry_outliers):,}")
    for message in result.structure.relatives.warnings:
        print_result(message)
    if components is None:
        print_result(f"Principal components that show ancestry: {pc_table.shape[1] - 2}")
    log.info(f"Wrote {format_file_names(out, _TABLE_NAMES + (_PLOT_NAME,) * plot, bed)}")


def _write_plots(result: QcResult, path: str) -> None:
    # Importing matplotlib takes longer than the QC of a small study.
    from snpcore.plot.quality import draw_overview

    with stage_output(Output(path)) as temporary_path:
        draw_overview(result).savefig(
            temporary_path, format="svg", dpi=160, metadata={"Date": None}
        )
