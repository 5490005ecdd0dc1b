import re
import subprocess
import sys
from pathlib import Path

import gaussframe as gf

DOCS = Path(__file__).parents[1] / "docs"


def test_importing_loads_nothing_heavy():
    code = "import sys, gaussframe; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"scipy.stats", "emcee", "pandas", "matplotlib"} & set(loaded)


def test_every_export_is_in_the_reference_and_has_a_docstring():
    listed = set(re.findall(r"auto\w+:: ([\w.]+)", (DOCS / "reference.md").read_text()))
    for name in [*gf.__all__, "plot", "testing"]:
        assert {name, f"gaussframe.{name}"} & listed, name
        assert getattr(gf, name).__doc__, name
