"""Runs the examples in README.md and docs/.

Each page runs from top to bottom in its own directory, and its Python blocks share a namespace.

- A `python` block runs in full. The page does its own imports.
- In an `sh` block, the `snpcore` and `plink2` commands run, with patterns such as `*.bed` expanded
  and no other shell syntax. Other commands (pip, make, cargo, benchmarks) are skipped.
- No other kind of block runs. Nor does one directly after a line `<!-- not run: REASON -->`,
  which is for examples that need a cluster or minutes of CPU. The reference's `pycon` blocks are
  the docstrings' examples, which run as doctests.

The directory starts with these files. A page must create any other file that it reads.

    cohort.bed/.bim/.fam  200 cases, 200 controls, SNPs snp1 to snp1000, samples sample1, ...
    other.bed/.bim/.fam   100 other samples with status, at the same SNPs
    cohort.vcf.gz         the same genotypes as cohort.bed
    pheno.tsv             FID IID status (yes or no)
    covariates.tsv        FID IID age sex, for both studies
    strata.tsv            FID IID site
    model.json            snpcore.fit of cohort.bed
    exercise.*, mouse_hs1940.*   the public studies, on a page whose examples name them
"""

import glob
import gzip
import re
import shlex
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import snpcore

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE_BLOCK_PATTERN = re.compile(
    r"^(<!-- not run: [^\n]+ -->\n+)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL
)


def list_examples(page):
    """Return (language, code) of each runnable block, padded to preserve line numbers."""
    text = page.read_text(encoding="utf-8")
    return [
        (block[2], "\n" * text.count("\n", 0, block.start(3)) + block[3])
        for block in CODE_BLOCK_PATTERN.finditer(text)
        if not block[1] and block[2] in ("python", "sh")
    ]


def parse_commands(code):
    for line in code.replace("\\\n", " ").splitlines():
        if line.startswith(("snpcore ", "plink2 ")):
            words = shlex.split(line, comments=True)
            yield [path for word in words for path in sorted(glob.glob(word)) or [word]]


def write_vcf(study, path):
    calls = np.array(["0/0", "0/1", "1/1", "./."])[study.to_numpy().T]
    fields = "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT"
    with gzip.open(path, "wt") as file:
        print("##fileformat=VCFv4.2", file=file)
        print('##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">', file=file)
        for chrom in study.snps["chrom"].unique():
            print(f"##contig=<ID={chrom}>", file=file)
        print(*fields.split(), *study.samples["iid"], sep="\t", file=file)
        for snp, row in zip(study.snps.itertuples(), calls, strict=True):
            site = snp.chrom, snp.pos, snp.id, snp.a2, snp.a1, ".", ".", ".", "GT"
            print(*site, *row, sep="\t", file=file)


@pytest.fixture(scope="session")
def input_directory(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("inputs"), np.random.default_rng(0)
    study = snpcore.simulate(250, 250, 1000, causal=4, heritability=0.6)
    status_order = np.argsort(study.status, kind="stable")
    is_held_out = np.isin(np.arange(500), [*status_order[200:250], *status_order[450:]])
    cohort = study.subset(~is_held_out)
    snpcore.write_plink(cohort, directory / "cohort")
    snpcore.write_plink(study.subset(is_held_out), directory / "other")
    write_vcf(cohort, directory / "cohort.vcf.gz")
    ids = study.samples[["fid", "iid"]].rename(columns=str.upper)
    tables = {
        "pheno": {"status": np.where(study.status, "yes", "no")},
        "covariates": {"age": rng.integers(30, 80, 500), "sex": rng.choice(["F", "M"], 500)},
        "strata": {"site": rng.choice(["north", "south"], 500)},
    }
    for name, columns in tables.items():
        snpcore.write_table(ids.assign(**columns), directory / f"{name}.tsv")
    snpcore.fit(cohort).save(directory / "model.json")
    return directory


@pytest.mark.parametrize("page", list(filter(list_examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, input_directory, tmp_path, monkeypatch, request, run_cli, run_tool):
    shutil.copytree(input_directory, tmp_path, dirs_exist_ok=True)
    for name in "exercise", "mouse_hs1940":
        if any(name in code for _, code in list_examples(page)):
            for file in request.getfixturevalue("data_directory").glob(f"{name}.*"):
                shutil.copy(file, tmp_path)
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    namespace = {"__name__": "__main__"}
    for language, code in list_examples(page):
        if language == "python":
            exec(compile(code, page, "exec"), namespace)
            plt.close("all")
        else:
            for program, *arguments in parse_commands(code):
                run_cli(*arguments) if program == "snpcore" else run_tool(program, *arguments)


def read_prose(page):
    return CODE_BLOCK_PATTERN.sub("", page.read_text(encoding="utf-8"))


def list_anchors(page):
    """Return the anchor that GitHub gives each heading of `page`."""
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    "page",
    [*PAGES, ROOT / "CHANGELOG.md", ROOT / "benches" / "README.md"],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", read_prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"
