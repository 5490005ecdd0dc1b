import json
import os
import pickle
import zipfile

import numpy as np
import pytest

import gaussframe as gf
from tests.storage.specimens import COEFFICIENTS, SPECIMENS, Y, line, quartic, reading


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.gf"


def rewrite(path, change):
    """Alter the manifest of a saved file."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["manifest.json"] = json.dumps(change(json.loads(members["manifest.json"])))
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.parametrize("name", SPECIMENS)
def test_a_round_trip_is_exact(name, path):
    value = SPECIMENS[name]()
    gf.save(value, path)
    loaded = gf.load(path)
    assert loaded == value
    assert repr(loaded) == repr(value)
    assert reading(loaded) == reading(value)
    if hasattr(value, "sample"):
        assert loaded.sample(5, rng=0) == value.sample(5, rng=0)


def test_chains_and_predictions_come_back(path):
    chains = quartic().infer("emcee", ess=100)
    for result in (chains, chains.derive(lambda z1, z2: {"both": [z1, z2]})):
        gf.save(result, path)
        assert gf.load(path) == result


def test_a_loaded_gaussian_still_knows_its_exact_constraints(path):
    gf.save(SPECIMENS["singular"](), path)
    with pytest.raises(gf.ContradictionError):
        gf.load(path) | {"w[0,1]": 0.0}


def test_the_same_object_gives_the_same_bytes(path, tmp_path):
    gf.save(COEFFICIENTS, path)
    gf.save(COEFFICIENTS, tmp_path / "again")
    assert path.read_bytes() == (tmp_path / "again").read_bytes()


def test_a_result_takes_its_posterior_back(path):
    posterior = COEFFICIENTS * (line(0.2) | {"y": Y})
    gf.save(result := posterior.infer(), path)
    with pytest.raises(gf.GaussframeError, match="posterior="):
        gf.load(path).residuals()
    assert gf.load(path, posterior=posterior).residuals() == result.residuals()
    with pytest.raises(gf.GaussframeError, match="does not answer"):
        gf.load(path, posterior=quartic())


def test_a_cut_file_is_refused_at_any_length(path):
    gf.save(COEFFICIENTS, path)
    whole = path.read_bytes()
    for length in range(0, len(whole), 37):
        path.write_bytes(whole[:length])
        with pytest.raises(gf.GaussframeError, match="cut short or damaged"):
            gf.load(path)


def test_a_changed_byte_is_refused_or_harmless(path):
    gf.save(COEFFICIENTS, path)
    whole = path.read_bytes()
    for at in range(0, len(whole), 11):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        try:
            loaded = gf.load(path)
        except gf.GaussframeError:
            continue
        assert loaded == COEFFICIENTS


@pytest.mark.parametrize(
    "write",
    [
        lambda file: file.write(b"a,b\n1,2\n"),
        lambda file: pickle.dump(COEFFICIENTS, file),
        lambda file: np.savez(file, mean=np.zeros(2)),
    ],
)
def test_a_foreign_file_is_refused(write, path):
    with open(path, "wb") as file:
        write(file)
    with pytest.raises(gf.GaussframeError, match="not a gaussframe file"):
        gf.load(path)


def test_a_newer_file_asks_for_an_upgrade(path):
    gf.save(COEFFICIENTS, path)
    rewrite(path, lambda manifest: manifest | {"version": 99, "value": {"unheard": "of"}})
    with pytest.raises(gf.GaussframeError, match=r"version 99.*upgrade"):
        gf.load(path)


def test_a_failed_save_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    gf.save(COEFFICIENTS, path)

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"saved\.gf"):
        gf.save(SPECIMENS["gaussian"](), path)
    assert gf.load(path) == COEFFICIENTS
    assert list(path.parent.iterdir()) == [path]


def test_code_is_not_saved(path):
    class Own(gf.noise.Noise):
        def log_density(self, observed, predicted):
            return -abs(observed - predicted)

    with pytest.raises(gf.GaussframeError, match="Own cannot be saved"):
        gf.save(line(Own()), path)
    with pytest.raises(gf.GaussframeError, match=r"save\(value, path\)"):
        gf.save(path, COEFFICIENTS)
    assert not path.exists()
