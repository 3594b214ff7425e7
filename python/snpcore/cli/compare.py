from pathlib import Path
from typing import Any

from snpcore import compare
from snpcore.cli.options import derive_options
from snpcore.cli.outputs import define_output, print_result, write_tables
from snpcore.cli.study_options import pass_study


@define_output("Output table with a row for each learner.")
@define_output("Output table of the paired differences between learners.", "--differences")
@derive_options(compare, overrides={"methods": {"metavar": "NAME,NAME"}})
@pass_study
def run_command(out: Path | None, differences: Path | None, **options: Any) -> None:
    """Prints each learner's performance on DATA, and paired differences with their intervals."""
    result = compare(**options)
    print_result(result)
    write_tables((result.table, out), (result.differences, differences))
