"""The jobs of shapes.py: each public function, and each command that takes a study or a model.

A job takes the study's path prefix. A job that reads a model or a checkpoint is listed after the
job that writes it. Jobs of quadratic complexity use a fixed number of SNPs or samples.
"""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np

import snpcore as s
from snpcore.cli import main
from timing import THREADS

OPTIONS = {"threads": THREADS}


def slice_study(study: s.Study, n_samples: int | None = None, n_snps: int | None = None) -> s.Study:
    return study.subset(np.arange(study.n_samples)[:n_samples], np.arange(study.n_snps)[:n_snps])


def get_sibling_path(study: s.Study, suffix: str) -> Path:
    return Path(study.name).with_suffix(suffix)


def load_saved_model(study: s.Study) -> s.Model:
    return s.load_model(get_sibling_path(study, ".json"))


def select_top_snps(study: s.Study, n_snps: int) -> s.Study:
    return study.subset(snps=np.argsort(-s.snp2bin(study, **OPTIONS).chi2)[:n_snps])


def run_conditional_tests(study: s.Study) -> object:
    return s.ci_test(study, np.arange(2, study.n_snps), [0, 1], **OPTIONS)


FUNCTIONS: dict[str, Callable[[s.Study], object]] = {
    "snp2bin": lambda study: s.snp2bin(study, **OPTIONS),
    "ci_test": run_conditional_tests,
    "mmpc_100": lambda study: s.mmpc(select_top_snps(study, 100), **OPTIONS),
    "iter_mmpc": lambda study: s.iter_mmpc(study, **OPTIONS),
    "opt_nbc_5k": lambda study: s.opt_nbc(
        select_top_snps(study, 5000), max_features=200, **OPTIONS
    ),
    "scan": lambda study: s.scan(study, **OPTIONS),
    "scan_pcs": lambda study: s.scan(study, components=4, **OPTIONS),
    "max_t": lambda study: s.scan(study, permutations=1000, **OPTIONS),
    "published": lambda study: s.fit(study, "published", **OPTIONS),
    "bayes": lambda study: s.fit(study, "bayes", **OPTIONS),
    "fit": lambda study: s.fit(study, **OPTIONS).save(get_sibling_path(study, ".json")),
    "predict": lambda study: load_saved_model(study).predict(study, **OPTIONS),
    "evaluate": lambda study: s.evaluate(load_saved_model(study), study, **OPTIONS),
    "probsnp": lambda study: s.probsnp(study, **OPTIONS),
    "pairs_5k": lambda study: s.scan_pairs(slice_study(study, n_snps=5000), **OPTIONS),
    "qc": lambda study: s.qc(study, check_heterozygosity=False, check_duplicates=False, **OPTIONS),
    "ld_1k": lambda study: s.ld(slice_study(study, n_snps=1000), **OPTIONS),
    "ld_prune": lambda study: s.ld_prune(study, **OPTIONS),
    "kinship_2k": lambda study: s.kinship(slice_study(study, 2000), **OPTIONS),
    "shared_500": lambda study: s.shared_samples(slice_study(study, 500), study, **OPTIONS),
    "components": lambda study: s.principal_components(study, **OPTIONS),
    "arrays_5k": lambda study: s.Study.from_arrays(
        slice_study(study, n_snps=5000).to_numpy(**OPTIONS)
    ),
    "simulate": lambda study: s.simulate(study.n_cases, study.n_controls, study.n_snps, **OPTIONS),
}
#: These also time `validate`, `compare`, `reproduce`, `run`, `merge_pairs` and the writers.
COMMAND_TEMPLATES = {
    "scan": "{data} --out {out}.tsv {threads}",
    "fit": "{data} --out {data}.json {threads}",
    "predict": "{data}.json {data} --out {out}.tsv {threads}",
    "evaluate": "{data}.json {data} {threads}",
    "export": "{data}.json --out {out}.tsv",
    "probsnp": "{data} --out {out}.tsv {threads}",
    "pairs": "{data} --snps {snp_ids} --checkpoint {out}.parts --out {out}.tsv {threads}",
    "merge-pairs": "{out}.parts --out {out}.tsv",
    "qc": "{data} --out {out} --overwrite {threads} --no-plot"
    " --no-check-heterozygosity --no-check-duplicates",
    "overlap": "{data} {data} --keep {out}.keep {threads}",
    "convert": "{data} --out {out} --overwrite {threads}",
    "validate": "{data} {threads}",
    "compare": "{data} --folds 3 {threads}",
    "reproduce": "{data} --folds 3 --repeats 10 --no-ablations {threads}",
    "run": "{data} --out {out}-report --overwrite {threads}",
}


def make_function_job(name: str) -> Callable[[Path], object]:
    return lambda prefix: FUNCTIONS[name](s.read(prefix))


def make_command_job(name: str) -> Callable[[Path], object]:
    def run_job(prefix: Path) -> object:
        fields = {"data": prefix, "out": f"{prefix}-out", "threads": f"--threads {THREADS}"}
        Path(f"{prefix}-out.keep").write_text("".join(f"sample{n}\n" for n in range(1, 501)))
        if name == "pairs":
            # The scan would resume from an earlier run's checkpoint and skip the computation.
            shutil.rmtree(f"{prefix}-out.parts", ignore_errors=True)
        snp_ids = ",".join(f"snp{n}" for n in range(1, 101))
        arguments = COMMAND_TEMPLATES[name].format(**fields, snp_ids=snp_ids).split()
        return main([name, *arguments], standalone_mode=False)

    return run_job


JOBS = {name: make_function_job(name) for name in FUNCTIONS}
JOBS |= {f"snpcore-{name}": make_command_job(name) for name in COMMAND_TEMPLATES}
