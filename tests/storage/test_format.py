"""The stored format is a promise. Sample files are written once, and never again."""

import json
import re
import zipfile
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import gaussframe as gf
from gaussframe.storage.archive import MANIFEST, VERSION
from gaussframe.storage.records import RECORDS, fields
from tests.storage.specimens import reading

SAMPLES = Path(__file__).parent / "samples"
MANUAL = Path(__file__).parents[2] / "docs" / "saving.md"


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*/*.gf")), ids=lambda path: path.stem)
def test_a_file_of_any_version_gives_the_numbers_that_it_gave(path):
    expected = json.loads(path.with_name("readings.json").read_text())[path.stem]
    assert_allclose(reading(gf.load(path)), expected, rtol=1e-7, atol=1e-12)


def test_the_samples_of_this_version_hold_every_record():
    paths = (SAMPLES / str(VERSION)).glob("*.gf")
    manifests = "".join(zipfile.Path(path, MANIFEST).read_text() for path in paths)
    assert set(re.findall(r'"record": "(.*)"', manifests)) == set(RECORDS)


def test_the_manual_gives_each_record_and_its_fields():
    table = MANUAL.read_text().partition("| record |")[2]
    rows = re.findall(r"^\| `(.*?)` \| (.*?) \|", table, re.MULTILINE)
    documented = {name: re.findall(r"`(\w+)`", cell) for name, cell in rows}
    assert documented == {name: list(fields(kind)) for name, kind in RECORDS.items()}
