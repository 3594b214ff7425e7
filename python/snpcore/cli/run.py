from functools import partial
from pathlib import Path
from typing import Any

from snpcore import run
from snpcore.cli.learner_options import add_learner_options
from snpcore.cli.options import derive_options
from snpcore.cli.outputs import define_output, print_result
from snpcore.cli.study_options import add_read_options
from snpcore.report.directory import list_outputs
from snpcore.utils.logging import log

define_directory = partial(
    define_output,
    "Output directory for report.html, the model and the tables.",
    metavar="dir",
    list_outputs=lambda path, parameters: list_outputs(path, parameters["overwrite"]),
)


@define_directory(required=True)
@derive_options(run, exclude=["out"])
@add_read_options
@add_learner_options
def run_command(out: Path, **options: Any) -> None:
    """The steps are quality control, ancestry, an adjusted GWAS, ProbSNP, a polygenic risk model
    and its nested cross-validation.
    """
    print_result(f"\n{run(out=out, **options)}\n")
    log.info(f"Wrote {out / 'report.html'}")
