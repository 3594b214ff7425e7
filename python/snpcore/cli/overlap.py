from functools import partial
from pathlib import Path
from typing import Any

import click

from snpcore import Study, shared_samples
from snpcore.cli.options import Decorator, combine_decorators, derive_options
from snpcore.cli.outputs import define_output, print_result, write_tables
from snpcore.cli.paths import InputPath, StudyPath
from snpcore.cli.study_options import pass_study_reader
from snpcore.utils.logging import log

_PREVIEW_ROW_COUNT = 10
#: The options of `read` that apply to one study, and so have an `--other-` counterpart.
_PER_STUDY_OPTIONS = ("keep", "remove", "bim", "fam")
#: The options of `read` that do not apply to OTHER. Kinship does not use status, and matching to
#: DATA applies the SNP selection even where OTHER has different IDs or positions.
_DATA_ONLY_OPTIONS = ("pheno", "sex", "column", "case", "control", "extract", "exclude", "region")


def _define_other_option(name: str) -> Decorator:
    default_text = "OTHER's own" if name in ("bim", "fam") else "no filter"
    help_text = f"Equivalent of --{name} for OTHER.  [default: {default_text}]"
    return click.option(f"--other-{name}", type=InputPath(), help=help_text)


@define_output("Output table of the related pairs.")
@derive_options(shared_samples)
@pass_study_reader
@click.argument("other", type=StudyPath())
@combine_decorators(*map(_define_other_option, _PER_STUDY_OPTIONS))
def run_command(
    read_study: "partial[Study]", other: str, out: Path | None, threshold: float, **options: Any
) -> None:
    """Reports the pairs with one sample in DATA and one in OTHER, by KING kinship.

    OTHER is a second study, in the same formats as DATA. The options for SNPs, dosages and tables
    apply to both studies, and --keep, --remove, --bim and --fam to DATA only.
    """
    study, threads = read_study(), options["threads"]
    other_options = read_study.keywords | dict.fromkeys(_DATA_ONLY_OPTIONS)
    other_options |= {name: options[f"other_{name}"] for name in _PER_STUDY_OPTIONS}
    other_study = read_study.func(other, **other_options | {"autosomes": study.autosomes})
    pairs = shared_samples(study, other_study, threshold, threads=threads)
    write_tables((pairs, out), rounded=True, threads=threads)
    print_result(f"Pairs with kinship of {threshold:g} or more: {len(pairs):,}")
    for relation, pair_count in pairs["relation"].value_counts(sort=False)[::-1].items():
        if pair_count:
            print_result(f"  {relation}: {pair_count:,}")
    if len(pairs):
        preview = pairs.head(_PREVIEW_ROW_COUNT)
        print_result(preview.to_string(index=False, float_format="{:.4f}".format))
    if out:
        log.info(f"Wrote {out}")
    elif len(pairs) > _PREVIEW_ROW_COUNT:
        print_result(f"These are the closest {_PREVIEW_ROW_COUNT}. --out writes them all.")
