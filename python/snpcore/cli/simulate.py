from pathlib import Path
from typing import Any

from snpcore import simulate, write_table
from snpcore.cli.options import derive_options
from snpcore.cli.outputs import define_prefix, format_file_names, get_table_path, print_result
from snpcore.io.transaction import open_transaction
from snpcore.utils.logging import log


@define_prefix(["effects"], has_fileset=True)
@derive_options(simulate, exclude=["out"])
def run_command(out: Path, **options: Any) -> None:
    """Without --causal, --pairs or --polygenic, status is independent of the genotypes."""
    with open_transaction():
        study = simulate(out=out, **options)
        write_table(study.effects, get_table_path(out, "effects"))
    print_result(study)
    log.info(f"Wrote {format_file_names(out, ['effects'], has_fileset=True)}")
