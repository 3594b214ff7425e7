"""For any file content, the parsers return a study or raise SnpcoreError."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import snpcore
from genotype_files import create_model, create_snp_table, draw_calls, write_bed
from snpcore import SnpcoreError
from snpcore.io.column_types import read_covariates

MODEL = create_model(create_snp_table(3))
FILE_CONTENTS = {
    "s.ped": "f a 0 0 1 1 A G C C 0 0\nf b 0 0 2 2 A A T C G G\n",
    "s.map": "1 rs0 0 1000\n1 rs1 0 1010\nX rs2 0 1020\n",
    "s.raw": "FID IID PAT MAT SEX PHENOTYPE rs0_A rs1_C(/T)\nf a 0 0 1 1 0 NA\nf b 0 0 2 2 1.9 2\n",
    "s.csv": "IID,status,rs0,rs1\na,1,0,2\nb,0,NA,1\n",
    "s.tsv": "rs0\trs1\nAG\t00\nAA\tCT\n",
    "pheno": "FID,IID,status\nf0,s0,1\nf1,s1,0\nf2,s2,NA\n",
    "covariates": "# note\n#IID\tage\tsite\ns0\t4,5\ta\ns2\t7\tb\n",
    "keep": "f0 s0\nf2 s2\n",
    "extract": "SNP p\nrs0 0.1\nrs2 0.2\n",
    "s.sample": "ID_1 ID_2 missing y\n0 0 0 B\na a 0 1\nb b 0 0\nc c 0 NA\n",
    "s.psam": "#IID\tSEX\tPHENO1\na\t1\t2\nb\tNA\t1\nc\t2\t1\n",
}
FILE_NAMES = [*FILE_CONTENTS, "s.bed", "s.bim", "s.fam"]
TOKENS = [
    *'\t\n\r ,;|"#_/.-0129AGe\0\x1c\x85\xa0\ufeff\u00b2',
    "IID",
    "FID",
    "NA",
    "sep=",
    "inf",
    "9" * 30,
]
TOKEN = st.sampled_from([token.encode() for token in TOKENS]) | st.binary(max_size=2)
EDITS = st.lists(
    st.tuples(
        st.integers(0, 99), st.sampled_from([0, 1, 2, 5, 20, 200]), st.lists(TOKEN, max_size=3)
    ),
    min_size=1,
    max_size=4,
)


def apply_edits(content, edits):
    for offset, length, tokens in edits:
        start = offset % (len(content) + 1)
        content = content[:start] + b"".join(tokens) + content[start + length :]
    return content


@pytest.fixture(scope="module")
def study_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fuzzing")
    write_bed(directory / "s", draw_calls(3, 3))
    for name, text in FILE_CONTENTS.items():
        (directory / name).write_text(text)
    return directory


def read_study(study_directory, name):
    path, bed = study_directory / name, study_directory / "s.bed"
    if name in ("pheno", "keep", "extract"):
        return snpcore.read(bed, **{name: path})
    if name == "covariates":
        study = snpcore.read(bed)
        assert len(read_covariates(study, path)) == study.n_samples
        return study
    if name in ("s.sample", "s.psam"):
        return snpcore.read(bed, fam=path)
    return snpcore.read(path)


@pytest.mark.parametrize("name", FILE_NAMES)
def test_unedited_files_load(study_directory, name):
    shapes = {"s.ped": (2, 3), "s.map": (2, 3), "keep": (2, 3), "extract": (3, 2)}
    shapes |= dict.fromkeys(("s.raw", "s.csv", "s.tsv"), (2, 2))
    assert read_study(study_directory, name).to_numpy().shape == shapes.get(name, (3, 3))


@pytest.mark.parametrize("name", FILE_NAMES)
@given(edits=EDITS)
def test_mutated_file_loads_or_raises_snpcore_error(study_directory, name, edits):
    original = (study_directory / name).read_bytes()
    (study_directory / name).write_bytes(apply_edits(original, edits))
    try:
        with suppress(SnpcoreError):
            study = read_study(study_directory, name)
            calls = study.to_numpy()
            assert calls.shape == (len(study.samples), len(study.snps))
            assert np.isin(calls, (-1, 0, 1, 2)).all()
            if name in ("s.bim", "s.map"):
                assert MODEL.predict(study, min_coverage=0)["probability"].between(0, 1).all()
    finally:
        (study_directory / name).write_bytes(original)


@given(region=st.text("chrX0129:-,_ ", max_size=12))
def test_arbitrary_region_loads_or_raises_snpcore_error(study_directory, region):
    with suppress(SnpcoreError):
        assert 1 <= snpcore.read(study_directory / "s.bed", region=region).n_snps <= 3
