"""Cell-culture models for gaussframe: kinetics, feeds, sampling and default priors."""

from gaussframe_bioprocess.assays import detection_limit
from gaussframe_bioprocess.kinetics import crowded_monod, culture, logistic, monod
from gaussframe_bioprocess.operations import Bolus, Feed, Sample
from gaussframe_bioprocess.priors import default_prior, prior_grounds
from gaussframe_bioprocess.titer import cho_titer
from gaussframe_bioprocess.vessel import reactor

__all__ = [
    "Bolus",
    "Feed",
    "Sample",
    "cho_titer",
    "crowded_monod",
    "culture",
    "default_prior",
    "detection_limit",
    "logistic",
    "monod",
    "prior_grounds",
    "reactor",
]
