"""The results directory of `run`, whose files are replaced together or not at all."""

import json
import os
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from snpcore.data.variants import VARIANT_COLUMNS
from snpcore.errors import SnpcoreError, format_examples
from snpcore.io.output_paths import Output, check_outputs, is_stream
from snpcore.io.text_files import PathLike, to_path
from snpcore.io.transaction import create_directory, open_transaction, stage_output
from snpcore.io.writers import write_table
from snpcore.quality.result import CHECK_TABLES
from snpcore.report.results import RESULT_FILES, StepResults
from snpcore.report.verdict import Verdict


def list_existing_results(directory: PathLike) -> list[str]:
    path = to_path("out", directory)
    return [name for name in reversed(RESULT_FILES) if os.path.lexists(path / name)]


def list_outputs(directory: PathLike, overwrite: bool) -> list[Output]:
    """Return the files to write. Raise if `directory` is invalid or holds earlier results."""
    path = to_path("out", directory)
    ancestor = next(x for x in (path.absolute(), *path.absolute().parents) if os.path.lexists(x))
    if not ancestor.is_dir() or is_stream(directory):
        actual = "a stream" if is_stream(directory) else f"the non-directory {ancestor}"
        raise SnpcoreError(f"{directory}: expected a directory, found {actual}")
    if not overwrite and (names := list_existing_results(directory)):
        raise SnpcoreError(
            f"{directory}: expected a directory without earlier results, found "
            f"{format_examples(names)}; choose another, or replace them with overwrite=True "
            "(--overwrite)"
        )
    return [
        Output(path / name, "model" if name == "model.json" else "text", creates_directory=True)
        for name in RESULT_FILES
    ]


def check_directory(directory: PathLike, input_paths: Iterable[PathLike], overwrite: bool) -> None:
    check_outputs(list_outputs(directory, overwrite), input_paths, overwrite=overwrite)


def write_results(
    analysis: StepResults, verdict: Verdict, directory: PathLike, overwrite: bool
) -> None:
    check_directory(directory, analysis.input_paths, overwrite)
    path = to_path("out", directory)
    with open_transaction():
        create_directory(path)
        _write_files(analysis, verdict, path)
        # Check again before committing: a concurrent run may have written to `directory`.
        check_directory(directory, analysis.input_paths, overwrite)


def _write_files(analysis: StepResults, verdict: Verdict, directory: Path) -> None:
    from snpcore.report.page import render_report

    threads = analysis.record.options["threads"]
    tables = {
        "validation": analysis.validation.predictions,
        "loci": analysis.loci,
        "probsnp.selected": analysis.probsnp.selected,
        "probsnp.models": analysis.probsnp.models,
        "qc.samples": analysis.qc.samples,
        **{f"qc.{name}": getattr(analysis.qc, name) for name in CHECK_TABLES},
        "qc.removed_snps": analysis.qc.removed_snps,
        "relatives": analysis.relatives,
        "components": analysis.components,
    }
    for name, table in tables.items():
        write_table(table, directory / f"{name}.tsv", overwrite=True, threads=threads)
    scan, study = analysis.scan.drop(columns=VARIANT_COLUMNS), analysis.probsnp.study
    path = directory / "scan.tsv"
    write_table(scan, path, snps_of=study, rounded=True, overwrite=True, threads=threads)
    analysis.model.save(directory / "model.json")
    document = {"verdict": asdict(verdict), **asdict(analysis.record)}
    record, page = json.dumps(document, indent=2) + "\n", render_report(analysis, verdict)
    for name, text in ("run.json", record), ("report.html", page):
        with stage_output(Output(directory / name), overwrite=True) as temporary_path:
            temporary_path.write_text(text, encoding="utf-8", errors="backslashreplace")
