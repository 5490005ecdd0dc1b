"""What all tests share: the outside cases, seeded property tests, and examples run as tests."""

import os

# The matrices in tests are small, and test workers already use every core.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

import shutil
from doctest import ELLIPSIS, NORMALIZE_WHITESPACE
from pathlib import Path

import pytest
from hypothesis import settings
from matplotlib import pyplot, rc_context
from sybil import Sybil
from sybil.parsers import myst, rest

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

CASES = os.environ.get("GAUSSFRAME_CASES") and Path(os.environ["GAUSSFRAME_CASES"]).resolve()


@pytest.fixture(scope="session")
def cases():
    """The folder of outside data with known answers."""
    if not CASES or not CASES.is_dir():
        pytest.skip("GAUSSFRAME_CASES does not name the folder of outside cases")
    return CASES


@pytest.fixture(scope="module")
def scratch_folder(tmp_path_factory):
    """Keeps the files that examples write out of the checkout, unless pictures are wanted."""
    folder = tmp_path_factory.mktemp("examples")
    with pytest.MonkeyPatch.context() as patch, rc_context({"savefig.dpi": 130}):
        patch.chdir(folder)
        yield
    pyplot.close("all")
    if pictures := os.environ.get("GAUSSFRAME_PICTURES"):
        for picture in folder.glob("*.png"):
            shutil.copy(picture, pictures)


def provide_imports(namespace):
    import numpy as np

    import gaussframe as gf

    namespace.update(gf=gf, np=np)


FLAGS = ELLIPSIS | NORMALIZE_WHITESPACE
manual = Sybil(
    [myst.PythonCodeBlockParser(doctest_optionflags=FLAGS), myst.SkipParser()],
    patterns=["*.md"],
    fixtures=["scratch_folder"],
)
docstrings = Sybil(
    [rest.DocTestParser(FLAGS)],
    path="gaussframe",
    patterns=["*.py"],
    fixtures=["scratch_folder"],
    setup=provide_imports,
)
pytest_collect_file = (manual + docstrings).pytest()
