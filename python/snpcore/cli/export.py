from pathlib import Path
from typing import Any

from snpcore import export, load_model
from snpcore.cli.options import derive_options, model_argument
from snpcore.cli.outputs import define_output, print_result


@model_argument
@define_output("Output scoring file. A final .gz extension compresses it.", required=True)
@derive_options(export)
def run_command(model_path: str, out: Path, **options: Any) -> None:
    """Writes the SNP weights of MODEL, a file from `snpcore fit`."""
    print_result(export(load_model(model_path), out, **options))
