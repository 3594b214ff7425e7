import os
import shutil
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

import snpcore
from snpcore import _core
from snpcore.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SHARED_DIRECTORY = Path(os.environ.get("SNPCORE_SHARED", Path(__file__).parents[2] / "shared"))


def skip_or_fail(requirement):
    """Skip the test, or fail it if SNPCORE_REQUIRE_ALL is set, as it is in CI."""
    (pytest.fail if os.environ.get("SNPCORE_REQUIRE_ALL") else pytest.skip)(f"needs {requirement}")


@pytest.fixture(scope="session")
def data_directory():
    """The directory of the public data sets."""
    if not (SHARED_DIRECTORY / "data").is_dir():
        skip_or_fail("../shared/data")
    return SHARED_DIRECTORY / "data"


@pytest.fixture(scope="session")
def exercise_study(data_directory):
    return snpcore.read(data_directory / "exercise")


@pytest.fixture(scope="session")
def mouse_study(data_directory):
    pheno = data_directory / "mouse_hs1940.pheno.tsv"
    return snpcore.read(data_directory / "mouse_hs1940", pheno=pheno, column="cd8", case="high")


@pytest.fixture(scope="session")
def signal_study():
    """A small study with five strong loci."""
    return snpcore.simulate(400, 400, 1500, causal=5, heritability=0.5, missing=0.02)


@pytest.fixture(scope="session")
def run_tool():
    """Run an external program and return its stdout: run_tool("plink2", "--bfile", path)."""

    def run_program(program, *arguments):
        if shutil.which(program) is None:
            skip_or_fail(program)
        process = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True)
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    return run_program


@pytest.fixture(scope="session")
def run_cli():
    """Run `snpcore`, check the exit code against `should_fail`, and return the output."""

    def invoke_command(*arguments, should_fail=False):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert (result.exit_code != 0) == should_fail, result.output
        return result.output

    return invoke_command


@pytest.fixture(params=_core.simd.list_cpu_levels())
def cpu_level(request, monkeypatch):
    """Parametrize a test over the SIMD levels that this CPU supports."""
    monkeypatch.setenv("SNPCORE_CPU", request.param)
    return request.param


@pytest.fixture
def iter_cpu_levels(monkeypatch):
    """Set each SIMD level in turn within one test, so that a slow oracle runs only once."""

    def iter_levels():
        for level in _core.simd.list_cpu_levels():
            monkeypatch.setenv("SNPCORE_CPU", level)
            yield level

    return iter_levels
