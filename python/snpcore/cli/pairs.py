import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from snpcore import SnpcoreError, Study, scan_pairs
from snpcore.association.checkpoint import CheckpointDirectory
from snpcore.cli.merge_pairs import pairs_output, report_pairs
from snpcore.cli.options import INPUT_FILE, derive_options
from snpcore.cli.outputs import define_output
from snpcore.cli.study_options import pass_study
from snpcore.io.id_lists import read_snp_ids
from snpcore.io.output_paths import Output, is_stream
from snpcore.utils.logging import log

#: The options that take a file of SNP IDs or a comma-separated list of them.
_SNP_SET_OPTIONS = dict.fromkeys(("snps", "against"), INPUT_FILE | {"metavar": "FILE|ID,ID"})


def _parse_snp_ids(study: Study, text: str | None) -> list[str] | None:
    """Return the SNP IDs in the file `text` if it exists, or else those that `text` lists."""
    if text is None:
        return None
    if not os.path.exists(os.path.expanduser(text)):
        return re.findall(r'[^\s,"]+', text)
    return read_snp_ids(text, study.get_table_options("extract"))


def _list_checkpoint_outputs(path: Path, parameters: Mapping[str, Any]) -> list[Output]:
    if parameters["out"] and parameters["out"].resolve() == path.resolve():
        raise SnpcoreError(f"{path}: expected different paths for --out and --checkpoint")
    return [Output(path / "part.npz", "checkpoint", creates_directory=True)]


@pairs_output
@define_output(
    "Directory in which finished parts are saved, and from which the scan resumes.",
    "--checkpoint",
    default_text="the --out path plus .parts, removed when the scan completes",
    metavar="directory",
    list_outputs=_list_checkpoint_outputs,
)
@derive_options(scan_pairs, exclude=["checkpoint"], overrides=_SNP_SET_OPTIONS)
@pass_study
def run_command(study: Study, out: Path | None, checkpoint: Path | None, **options: Any) -> None:
    """Tests all pairs of SNPs in DATA, or --snps against --against.

    Repeating the command resumes an interrupted scan. `snpcore merge-pairs` combines the results
    of --part.
    """
    temporary_checkpoint = None
    options |= {name: _parse_snp_ids(study, options[name]) for name in _SNP_SET_OPTIONS}
    if checkpoint is None and out and not is_stream(out):
        checkpoint = Path(f"{out}.parts")
        temporary_checkpoint = CheckpointDirectory(checkpoint)
    try:
        table = scan_pairs(study, checkpoint=checkpoint, **options)
    finally:
        if temporary_checkpoint and not temporary_checkpoint.list_parts():
            temporary_checkpoint.remove()
    if part := options["part"]:
        log.info(f"Part {part} of {options['parts']} is in {checkpoint}")
        return
    report_pairs(table, out)
    if temporary_checkpoint:
        temporary_checkpoint.remove()
