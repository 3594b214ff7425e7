from pathlib import Path
from typing import Any

from snpcore import reproduce
from snpcore.cli.learner_options import add_learner_options
from snpcore.cli.options import derive_options
from snpcore.cli.outputs import define_prefix, get_table_path, print_result, write_tables
from snpcore.cli.study_options import pass_study

_TABLE_NAMES = ("table", "curve", "doubtful", "ablations")


@define_prefix(_TABLE_NAMES, has_fileset=False)
@derive_options(reproduce)
@pass_study
@add_learner_options
def run_command(out: Path | None, **options: Any) -> None:
    """Evaluates the "published" learner on DATA in both ways.

    The paper selects SNPs on all samples, which inflates accuracy. Nested cross-validation repeats
    the selection in each fold.
    """
    result = reproduce(**options)
    print_result(result)
    if out:
        write_tables(*((getattr(result, name), get_table_path(out, name)) for name in _TABLE_NAMES))
