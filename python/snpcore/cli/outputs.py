"""Options that name output files, and the functions that write a command's results."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from snpcore.cli.options import Decorator
from snpcore.cli.paths import STDOUT_HAS_DATA, OutputLister, OutputPath
from snpcore.data.study import Study
from snpcore.errors import escape_surrogates
from snpcore.io.output_paths import FILESET_EXTENSIONS, Output, normalize_prefix
from snpcore.io.plink_writer import choose_fileset, list_fileset_outputs, write_pgen, write_plink
from snpcore.io.transaction import open_transaction
from snpcore.io.writers import create_table_output, write_table


def define_output(
    help_text: str,
    flag: str = "--out",
    *,
    required: bool = False,
    default_text: str = "not written",
    metavar: str = "file",
    list_outputs: OutputLister = lambda path, _: [create_table_output(path)],
) -> Decorator:
    """Define an option that names outputs: by default one table, which may be `-` for stdout."""
    help_text += "" if required else f"  [default: {default_text}]"
    path_type = OutputPath(metavar, list_outputs)
    return click.option(flag, type=path_type, required=required, help=help_text)


def define_prefix(table_names: Sequence[str], *, has_fileset: bool) -> Decorator:
    """Define `--out PREFIX` for tables, and for a PLINK fileset unless `--no-bed` is given.

    The option is required if `has_fileset` is true. A name with an extension is not a table.
    """

    def list_outputs(path: Path, parameters: Mapping[str, Any]) -> list[Output]:
        tables = [Output(get_table_path(path, name)) for name in table_names]
        writes_fileset = has_fileset and parameters.get("bed", True)
        return tables + (list_fileset_outputs(path, choose_fileset(path)) if writes_fileset else [])

    text = f"Prefix of the output files: {format_file_names('PREFIX', table_names, has_fileset)}."
    text += " PREFIX.pgen writes .pgen, .pvar and .psam instead, with any dosages." * has_fileset
    return define_output(text, required=has_fileset, metavar="prefix", list_outputs=list_outputs)


def get_table_path(prefix: Path, table_name: str) -> str:
    return normalize_prefix(prefix) + _format_extension(table_name)


def format_file_names(prefix: Path | str, table_names: Sequence[str], has_fileset: bool) -> str:
    """List the files under `prefix` for a message, such as "out.bed, .bim, .fam, .snps.tsv"."""
    extensions = [
        *FILESET_EXTENSIONS[choose_fileset(prefix)] * has_fileset,
        *map(_format_extension, table_names),
    ]
    return f"{normalize_prefix(prefix)}{', '.join(extensions)}"


def _format_extension(name: str) -> str:
    return f".{name}" if "." in name else f".{name}.tsv"


def write_fileset(study: Study, prefix: Path, **options: Any) -> None:
    (write_pgen if choose_fileset(prefix) == "pgen" else write_plink)(study, prefix, **options)


def write_tables(*tables: tuple[Any, Path | str | None], **options: Any) -> None:
    """Write each (table, path) pair whose path is not None, in one transaction."""
    with open_transaction():
        for table, path in tables:
            if path:
                write_table(table, path, **options)


def print_result(result: object) -> None:
    """Print to stdout, or to stderr if an output file is being written to stdout."""
    click.echo(escape_surrogates(result), err=click.get_current_context().meta[STDOUT_HAS_DATA])
