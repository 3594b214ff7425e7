"""Rendering of the report as one self-contained HTML page."""

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from snpcore.association import lead_snps
from snpcore.report import formatting
from snpcore.report.figures import render_figures
from snpcore.report.results import RESULT_FILES, StepResults
from snpcore.report.verdict import Verdict, has_baseline
from snpcore.utils.formatting import truncate_text

_MAX_ROWS = 10


def render_report(analysis: StepResults, verdict: Verdict) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "format_count": formatting.format_count,
        "format_interval": formatting.format_interval,
        "truncate_text": truncate_text,
        "format_snp": formatting.format_snp,
        "format_p": formatting.format_p_value,
        "format_integer": "{:,}".format,
        "format_float": lambda x, digits=3: "none" if np.isnan(x) else f"{x:z.{digits}f}",
        "format_percent": "{:.0%}".format,
        "exp": np.exp,
        "log10": np.log10,
    }
    probsnp, top_snps = analysis.probsnp, analysis.model.heaviest(_MAX_ROWS)
    is_pair = probsnp.models["id2"] != ""
    return environment.get_template("page.html").render(
        analysis=analysis,
        verdict=verdict,
        study=analysis.null_model.study,
        validation=analysis.validation,
        model=analysis.model,
        has_baseline=has_baseline(analysis),
        figures=render_figures(analysis),
        loci=analysis.loci.head(_MAX_ROWS).to_dict("records"),
        locus_constants=lead_snps,
        top_snps=top_snps.to_dict("records"),
        n_pairs=int(is_pair.sum()),
        disease_models=probsnp.models.groupby(is_pair).head(_MAX_ROWS // 2).to_dict("records"),
        qc_removals=analysis.qc.summary.query("removed > 0").to_dict("records"),
        files=RESULT_FILES,
    )
