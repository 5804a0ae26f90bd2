"""Finds working-memory gating in neural networks.

The names below are the public interface. They load on first use, so that importing is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

_HOMES = {
    "errors": ("GatescopeError", "GatescopeWarning"),
    "tasks": (
        "Condition",
        "Edit",
        "FlipFlop",
        "Marker",
        "Outcome",
        "Pairs",
        "Pool",
        "ReferenceBack",
        "SIR2",
        "Task",
        "Trials",
        "check_task",
    ),
    "models": (
        "Architecture",
        "Route",
        "Site",
        "Subject",
        "Trace",
        "Traffic",
        "Transformer",
    ),
    "models.kinds.transformer.constructed": ("constructed",),
    "models.kinds.lstm": ("LSTM",),
    "models.kinds.pbwm.model": ("PBWMLike",),
    "models.kinds.ssm": ("SSM",),
    "analysis.base": ("Analysis", "FinishedRun"),
    "analysis.gating.tracking": ("Measure",),
    "api.auditing": ("audit", "baselines", "generalise"),
    "api.behaviour": ("behaviour", "costs", "trial_list"),
    "exchange": ("from_lens", "to_lens"),
    "api.explorer": ("explore",),
    "api.figures": ("figure",),
    "api.inspection": ("patch", "predict"),
    "api.language": ("language_model", "rank_heads"),
    "api.likeness": ("likeness",),
    "api.mechanism": ("calibrate", "circuit", "mechanism", "score_parts"),
    "store.opening": ("load",),
    "store.model_file": ("save",),
    "api.results": ("Results", "results"),
    "api.sequences": ("generate",),
    "api.steering": ("steer",),
    "api.studies": ("estimate", "job_script", "replicate", "report", "study"),
    "api.subjects": ("activations", "compare", "decode", "dissimilarities", "lesion"),
    "api.subspace": ("subspace",),
    "api.training": ("Trained", "train"),
    "api.wrapping": ("check_subject",),
    "models.wrapped.building": ("wrap",),
}

__all__ = sorted(name for names in _HOMES.values() for name in names)

if TYPE_CHECKING:
    from gatescope.analysis.base import Analysis as Analysis
    from gatescope.analysis.base import FinishedRun as FinishedRun
    from gatescope.analysis.gating.tracking import Measure as Measure
    from gatescope.api.auditing import audit as audit
    from gatescope.api.auditing import baselines as baselines
    from gatescope.api.auditing import generalise as generalise
    from gatescope.api.behaviour import behaviour as behaviour
    from gatescope.api.behaviour import costs as costs
    from gatescope.api.behaviour import trial_list as trial_list
    from gatescope.api.explorer import explore as explore
    from gatescope.api.figures import figure as figure
    from gatescope.api.inspection import patch as patch
    from gatescope.api.inspection import predict as predict
    from gatescope.api.language import language_model as language_model
    from gatescope.api.language import rank_heads as rank_heads
    from gatescope.api.likeness import likeness as likeness
    from gatescope.api.mechanism import calibrate as calibrate
    from gatescope.api.mechanism import circuit as circuit
    from gatescope.api.mechanism import mechanism as mechanism
    from gatescope.api.mechanism import score_parts as score_parts
    from gatescope.api.results import Results as Results
    from gatescope.api.results import results as results
    from gatescope.api.sequences import generate as generate
    from gatescope.api.steering import steer as steer
    from gatescope.api.studies import estimate as estimate
    from gatescope.api.studies import job_script as job_script
    from gatescope.api.studies import replicate as replicate
    from gatescope.api.studies import report as report
    from gatescope.api.studies import study as study
    from gatescope.api.subjects import activations as activations
    from gatescope.api.subjects import compare as compare
    from gatescope.api.subjects import decode as decode
    from gatescope.api.subjects import dissimilarities as dissimilarities
    from gatescope.api.subjects import lesion as lesion
    from gatescope.api.subspace import subspace as subspace
    from gatescope.api.training import Trained as Trained
    from gatescope.api.training import train as train
    from gatescope.api.wrapping import check_subject as check_subject
    from gatescope.errors import GatescopeError as GatescopeError
    from gatescope.errors import GatescopeWarning as GatescopeWarning
    from gatescope.exchange import from_lens as from_lens
    from gatescope.exchange import to_lens as to_lens
    from gatescope.models import Architecture as Architecture
    from gatescope.models import Route as Route
    from gatescope.models import Site as Site
    from gatescope.models import Subject as Subject
    from gatescope.models import Trace as Trace
    from gatescope.models import Traffic as Traffic
    from gatescope.models import Transformer as Transformer
    from gatescope.models.kinds.lstm import LSTM as LSTM
    from gatescope.models.kinds.pbwm.model import PBWMLike as PBWMLike
    from gatescope.models.kinds.ssm import SSM as SSM
    from gatescope.models.kinds.transformer.constructed import constructed as constructed
    from gatescope.models.wrapped.building import wrap as wrap
    from gatescope.store.model_file import save as save
    from gatescope.store.opening import load as load
    from gatescope.tasks import SIR2 as SIR2
    from gatescope.tasks import Condition as Condition
    from gatescope.tasks import Edit as Edit
    from gatescope.tasks import FlipFlop as FlipFlop
    from gatescope.tasks import Marker as Marker
    from gatescope.tasks import Outcome as Outcome
    from gatescope.tasks import Pairs as Pairs
    from gatescope.tasks import Pool as Pool
    from gatescope.tasks import ReferenceBack as ReferenceBack
    from gatescope.tasks import Task as Task
    from gatescope.tasks import Trials as Trials
    from gatescope.tasks import check_task as check_task


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("gatescope")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"gatescope.{home}"), name)
    raise AttributeError(f"module 'gatescope' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
