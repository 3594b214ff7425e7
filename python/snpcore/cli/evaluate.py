from collections.abc import Callable
from pathlib import Path
from typing import Any

from snpcore import Model, Study, evaluate, load_model
from snpcore.cli.options import derive_options, model_argument
from snpcore.cli.outputs import define_output, print_result, write_tables
from snpcore.cli.study_options import pass_study_reader


@model_argument
@define_output("Output table of each sample's prediction and status.")
@derive_options(Model.predict)
@pass_study_reader
def run_command(
    model_path: str, read_study: Callable[..., Study], out: Path | None, **options: Any
) -> None:
    """Prints the AUC, calibration and accuracy of MODEL, a file from `snpcore fit`, on DATA.

    DATA must contain no training sample or relative of one. `snpcore overlap` checks this.
    """
    model = load_model(model_path)
    result = evaluate(model, read_study(for_snps=model.all_snps), **options)
    print_result(result)
    write_tables((result.predictions, out))
