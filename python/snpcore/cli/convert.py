from pathlib import Path
from typing import Any

from snpcore import Study, write_plink
from snpcore.cli.options import derive_options
from snpcore.cli.outputs import define_prefix, format_file_names, write_fileset
from snpcore.cli.study_options import pass_study
from snpcore.utils.logging import log


@define_prefix((), has_fileset=True)
@derive_options(write_plink)
@pass_study
def run_command(study: Study, out: Path, **options: Any) -> None:
    """Writes the selected samples and SNPs of DATA, with their case-control status."""
    write_fileset(study, out, **options)
    if status_error := study.sample_metadata.status_error:
        log.warning(f"The sample file has no status (-9 throughout). {status_error}")
    log.info(f"Wrote {format_file_names(out, (), True)}")
