from pathlib import Path
from typing import TYPE_CHECKING

import click

from snpcore import merge_pairs
from snpcore.cli.outputs import define_output, write_tables
from snpcore.cli.paths import InputPath
from snpcore.utils.logging import log

if TYPE_CHECKING:
    import pandas as pd

_PREVIEW_COLUMNS = ["id1", "id2", "chi2", "p_value", "p_adjusted", "probability", "r2", "local"]

pairs_output = define_output("Output table of the top pairs.")


@click.argument("directory", type=InputPath())
@pairs_output
def run_command(directory: str, out: Path | None) -> None:
    """DIRECTORY is the --checkpoint in which `snpcore pairs --part` saved every part."""
    report_pairs(merge_pairs(directory), out)


def report_pairs(table: "pd.DataFrame", out: Path | None) -> None:
    """Write the result of a pair scan to `out`, and print its first rows."""
    write_tables((table, out))
    log.info(
        f"{len(table):,} of {table.attrs['n_pairs']:,} pairs kept, "
        f"{(table['p_adjusted'] <= 0.05).sum():,} of them significant at 5% after correction."
    )
    if len(table):
        click.echo(table[_PREVIEW_COLUMNS].head(10).to_string(index=False), err=bool(out))
