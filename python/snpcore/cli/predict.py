from collections.abc import Callable
from pathlib import Path
from typing import Any

from snpcore import Model, Study, load_model, write_table
from snpcore.cli.options import derive_options, model_argument
from snpcore.cli.outputs import define_output
from snpcore.cli.study_options import pass_study_reader
from snpcore.data.harmonization import MatchError
from snpcore.io.transaction import open_transaction
from snpcore.utils.logging import log, suppress_logging


@model_argument
@define_output("Output table with a row for each sample.", required=True)
@define_output("Output table of how each SNP of MODEL was matched to DATA.", "--matches")
@derive_options(Model.predict)
@pass_study_reader
def run_command(
    model_path: str,
    read_study: Callable[..., Study],
    out: Path,
    matches: Path | None,
    **options: Any,
) -> None:
    """Scores each sample in DATA with MODEL, a file from `snpcore fit`."""
    model = load_model(model_path)
    study = read_study(for_snps=model.all_snps)

    def write_matches() -> None:
        if matches:
            with suppress_logging():
                write_table(model.match(study), matches)

    try:
        predictions = model.predict(study, **options)
    except MatchError:
        # The match table shows which SNPs caused the error.
        write_matches()
        raise
    with open_transaction():
        write_matches()
        write_table(predictions, out)
    log.info(f"Scored {study.n_samples:,} samples. Wrote {out}")
