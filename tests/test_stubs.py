"""The type stubs match the compiled core."""

import subprocess
import sys
from pathlib import Path

# The core's submodules are attributes, and stubtest can only import them.
STUBTEST_SCRIPT = """
import inspect, sys
from mypy import stubtest
from snpcore import _core

for name, module in inspect.getmembers(_core, inspect.ismodule):
    sys.modules[f"snpcore._core.{name}"] = module
sys.exit(stubtest.main())
"""


def test_stubtest_passes(tmp_path):
    # PyO3 lists every name in __all__, which a stub need not repeat.
    (tmp_path / "allowlist").write_text(r".*\.__all__")
    config = Path(__file__).parents[1] / "pyproject.toml"
    options = "--allowlist", "allowlist", "--mypy-config-file", config
    command = sys.executable, "-c", STUBTEST_SCRIPT, *options, "snpcore._core"
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
