"""The `snpcore` command line.

Each command is the `run_command` function of a module in this package, imported only when needed.
"""

import gc
import logging
import os
from functools import cache, partial
from importlib import import_module
from inspect import getdoc
from typing import Any

import click

from snpcore.errors import SnpcoreError, escape_surrogates

#: The first line of each command's help, declared here so that `snpcore --help` imports no command.
#: The docstring of `run_command` supplies the remaining paragraphs.
_COMMAND_SUMMARIES = {
    "run": "Run the full analysis and write an HTML report.",
    "demo": "Run the full analysis on a simulated study.",
    "qc": "Check samples and filter SNPs; find relatives and ancestry.",
    "scan": "Test each SNP for association with status (GWAS).",
    "probsnp": "Select loci and disease models with ProbSNP.",
    "pairs": "Test pairs of SNPs for interaction (epistasis).",
    "merge-pairs": "Merge the parts of a pair scan.",
    "fit": "Train a polygenic risk model.",
    "validate": "Evaluate a learner by nested cross-validation.",
    "compare": "Compare learners on the same cross-validation folds.",
    "reproduce": "Compare Liu et al.'s evaluation with nested validation.",
    "predict": "Compute polygenic scores with a saved model.",
    "evaluate": "Evaluate a saved model on an external cohort.",
    "export": "Export a model as a scoring file for other tools.",
    "overlap": "Find duplicate or related samples across two studies.",
    "convert": "Convert any supported genotype format to PLINK files.",
    "simulate": "Simulate a case-control study as PLINK files.",
}


@cache
def _load_command(name: str) -> click.Command:
    # The dense matrices are small, and idle BLAS threads would spin and compete with the core's.
    # This must be set before numpy is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Modules are never freed, and garbage collection during import takes 10% of a short command.
    gc.disable()
    from snpcore.cli.paths import PathCheckingCommand

    function = import_module(f"{__name__}.{name.replace('-', '_')}").run_command
    gc.freeze()
    gc.enable()
    help_text = f"{_COMMAND_SUMMARIES[name]}\n\n{getdoc(function) or ''}"
    return click.command(name, PathCheckingCommand, help=help_text)(function)


class _LazyGroup(click.Group):
    """Imports commands on demand, and reports expected errors without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMAND_SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load_command(cmd_name) if cmd_name in _COMMAND_SUMMARIES else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMAND_SUMMARIES.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except SnpcoreError as error:
            raise click.ClickException(escape_surrogates(error)) from error
        except MemoryError as error:
            raise click.ClickException(f"out of memory. {error}") from error


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        click.echo(prefix + escape_surrogates(record.getMessage()), err=True)


_CONTEXT_SETTINGS = {"help_option_names": ["-h", "--help"], "show_default": True}


@click.group("snpcore", cls=_LazyGroup, context_settings=_CONTEXT_SETTINGS)
@click.version_option(package_name="snpcore")
@click.pass_context
def main(ctx: click.Context) -> None:
    """Analyze case-control SNP studies: association, risk prediction and nested validation."""
    logger, handler = logging.getLogger("snpcore"), _StderrHandler()
    ctx.call_on_close(partial(logger.setLevel, logger.level))
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    ctx.call_on_close(partial(logger.removeHandler, handler))
