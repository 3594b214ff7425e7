"""The DATA argument and the options of `read`."""

from collections.abc import Callable
from functools import partial, wraps
from inspect import getdoc
from typing import Any

import click

from snpcore import Study, read
from snpcore.cli.options import (
    INPUT_FILE,
    CommandFunction,
    OptionSettings,
    derive_options,
    derive_settings,
)
from snpcore.cli.paths import StudyPath
from snpcore.data.table_options import TABLE_ARGUMENTS
from snpcore.utils.logging import log

#: `threads` is an option of the command's own function, and `for_snps` comes from a model.
_READ_OPTION_NAMES = [name for name in derive_settings(read) if name not in ("for_snps", "threads")]
_DATA_HELP = """

DATA is a genotype file or its prefix: PLINK .bed, .pgen, .ped or .raw, VCF, BCF, BGEN, or a CSV
matrix. For one file per chromosome, list them all. --case, --control, --region and --categorical
may be repeated. TABLE= restricts a value to one table, as in --encoding pheno=cp1252."""


def _create_repeatable_settings(metavar: str) -> OptionSettings:
    return {"metavar": metavar, "multiple": True, "callback": lambda ctx, _, values: values or None}


def _parse_table_values(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> Any:
    """Parse one value for all tables, or several TABLE=VALUE pairs into a dict."""
    shared_values, values_by_table = set(), {}
    for text in texts:
        table, separator, value = text.partition("=")
        if separator and table in TABLE_ARGUMENTS:
            values_by_table[table] = value
        else:
            shared_values.add(text)
    if len(shared_values) + bool(values_by_table) > 1:
        raise click.BadParameter("expected one NAME, or several such as pheno=NAME")
    return shared_values.pop() if shared_values else values_by_table or None


_PER_TABLE_SETTINGS = {"metavar": "[TABLE=]NAME", "multiple": True, "callback": _parse_table_values}
_READ_OVERRIDES = {
    **dict.fromkeys(
        ("pheno", "sex", "keep", "remove", "extract", "exclude", "bim", "fam"), INPUT_FILE
    ),
    **dict.fromkeys(("case", "control"), _create_repeatable_settings("LABEL")),
    **dict.fromkeys(("id_column", "sheet", "encoding"), _PER_TABLE_SETTINGS),
    "column": {"metavar": "NAME"},
    "region": _create_repeatable_settings("CHR[:FROM-TO]"),
    "categorical": _create_repeatable_settings("NAME"),
}


def add_read_options(function: CommandFunction) -> CommandFunction:
    """Add DATA and the options of `read` to a command, which receives their values."""
    function.__doc__ = (getdoc(function) or "") + _DATA_HELP
    function = derive_options(read, *_READ_OPTION_NAMES, overrides=_READ_OVERRIDES)(function)
    return click.argument("data", nargs=-1, required=True, type=StudyPath())(function)


def _read_study(data: Any, **options: Any) -> Study:
    study = read(data, **options)
    log.info("%s%s", study, " read for the model" if "for_snps" in options else "")
    return study


def pass_study_reader(function: CommandFunction) -> CommandFunction:
    """Add DATA and its options to a command, which calls `read_study`, with any `for_snps`."""

    @wraps(function)
    def invoke_with_reader(data: tuple[str, ...], **options: Any) -> None:
        read_options = {name: options.pop(name) for name in _READ_OPTION_NAMES}
        read_study = partial(_read_study, data, threads=options.get("threads"), **read_options)
        function(read_study=read_study, **options)

    return add_read_options(invoke_with_reader)


def pass_study(function: CommandFunction) -> CommandFunction:
    """Add DATA and its options to a command, which receives the result of `read` as `study`."""

    @wraps(function)
    def invoke_with_study(read_study: Callable[[], Study], **options: Any) -> None:
        function(study=read_study(), **options)

    return pass_study_reader(invoke_with_study)
