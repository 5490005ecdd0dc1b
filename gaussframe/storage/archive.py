"""The file: a zip of one JSON manifest and NumPy arrays."""

import json
import os
import secrets
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from gaussframe.bayes.posterior import Posterior
from gaussframe.distributions.gaussian import Gaussian
from gaussframe.distributions.tables import FittedGaussian
from gaussframe.errors import InvalidValueError, WrongTypeError
from gaussframe.inference.origin import Origin
from gaussframe.inference.result import Result
from gaussframe.models.linear import LinearModel
from gaussframe.storage.records import decode, encode

FORMAT, VERSION = "gaussframe", 1
MANIFEST = "manifest.json"

Saved = Gaussian | FittedGaussian | LinearModel | Result


def save(value: Saved, path: str | os.PathLike[str]) -> None:
    """Write a Gaussian, a fit, a linear model or a result, exactly.

    The file appears whole or not at all, so one that is already at ``path`` is never half replaced.
    A result is saved without its model and data.
    """
    if not isinstance(value, Saved):
        raise WrongTypeError(
            "save(value, path) takes a Gaussian, FittedGaussian, LinearModel or Result; "
            f"got {type(value).__name__}"
        )
    arrays: list[np.ndarray] = []
    manifest = {"format": FORMAT, "version": VERSION, "value": encode(value, arrays)}
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
    try:
        with open(draft, "xb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                archive.writestr(zipfile.ZipInfo(MANIFEST), json.dumps(manifest, indent=1))
                for number, array in enumerate(arrays):
                    with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                        np.lib.format.write_array(member, array, allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str], posterior: Posterior | None = None) -> Any:
    """Read what :func:`save` wrote, in this release or any earlier one. No code in it is run.

    Give a result the ``posterior`` that it answered if it is to show residuals, cross-validate,
    or forecast under autocorrelated noise.
    """
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                value = _read(archive)
        except _NewerError as error:
            raise InvalidValueError(
                f"{os.fspath(path)!r} is in format version {error}, and this release reads up to "
                f"{VERSION}; upgrade gaussframe"
            ) from None
        except MemoryError:
            raise
        except Exception as error:
            raise InvalidValueError(
                f"{os.fspath(path)!r} is not a gaussframe file, or is cut short or damaged "
                f"({type(error).__name__}: {error})"
            ) from error
    return value if posterior is None else _reunited(value, posterior)


class _NewerError(Exception):
    """The file's format version is later than this release's."""


def _read(archive: zipfile.ZipFile) -> Saved:
    def array(number: int) -> np.ndarray:
        with archive.open(f"{number}.npy") as member:
            values = np.lib.format.read_array(member, allow_pickle=False)
            member.read()  # the checksum is tested at the member's end
        return values

    manifest = json.loads(archive.read(MANIFEST))
    if manifest["format"] != FORMAT or manifest["version"] < 1:
        raise ValueError("its manifest is of another format")
    if manifest["version"] > VERSION:
        raise _NewerError(manifest["version"])
    value = decode(manifest["value"], array)
    if not isinstance(value, Saved):
        raise ValueError(f"it holds a {type(value).__name__}")
    return value


def _reunited(result: Saved, posterior: Any) -> Result:
    if not isinstance(result, Result) or not isinstance(posterior, Posterior):
        raise WrongTypeError("posterior= takes prior * likelihood, and is for a saved Result")
    if posterior.prior.layout.places != result.layout.places:
        raise InvalidValueError(
            f"the saved result is of {result.names}, so it does not answer this {posterior!r}"
        )
    return result._replace(origin=Origin(posterior))
