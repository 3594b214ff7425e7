from pathlib import Path
from typing import Any

from snpcore import fit
from snpcore.cli.learner_options import add_learner_options
from snpcore.cli.options import derive_options
from snpcore.cli.outputs import define_output, print_result
from snpcore.cli.study_options import pass_study
from snpcore.io.output_paths import Output
from snpcore.utils.logging import log


@define_output(
    "Output model file (JSON).", required=True, list_outputs=lambda path, _: [Output(path, "model")]
)
@derive_options(fit)
@pass_study
@add_learner_options
def run_command(out: Path, **options: Any) -> None:
    """Trains on all of DATA. `snpcore validate` estimates the model's accuracy on new samples."""
    model = fit(**options)
    model.save(out)
    print_result(model.summary)
    log.info(f"Wrote {out}")
