from pathlib import Path
from typing import Any

from snpcore import validate
from snpcore.cli.learner_options import add_learner_options
from snpcore.cli.options import derive_options
from snpcore.cli.outputs import define_output, print_result, write_tables
from snpcore.cli.study_options import pass_study


@define_output("Output table of each sample's held-out prediction.")
@derive_options(validate)
@pass_study
@add_learner_options
def run_command(out: Path | None, **options: Any) -> None:
    """Prints the AUC, calibration and accuracy on DATA. SNP selection is repeated in each fold."""
    result = validate(**options)
    print_result(result)
    write_tables((result.predictions, out))
