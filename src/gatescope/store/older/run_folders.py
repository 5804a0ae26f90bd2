"""What a run folder that an earlier version began needs, in order to train on."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gatescope.analysis.gating.markers import sends_embedding
from gatescope.store.setting import Setting
from gatescope.tasks.past import PAST
from gatescope.training import Training

TRACKS_EMBEDDING = "tracks_embedding"
_ADDED_LATER = "added_later"


def at_its_rate(manifest: Mapping[str, Any], setting: Setting) -> Setting:
    """A folder that went on from a model before the rate was eased keeps the rate that it had."""
    if not setting.eased or (PAST in manifest and _ADDED_LATER not in manifest[PAST]):
        return setting
    usual = Training.of(setting.architecture, {}).lr
    return replace(setting, training=replace(setting.training, lr=usual))


def lacking_past(manifest: Mapping[str, Any], setting: Setting) -> dict[str, Any]:
    """The entry to add to a manifest that began without its past; nothing, for any other."""
    if PAST in manifest or not setting.goes_on:
        return {}
    return {PAST: setting.describe()[PAST] | {_ADDED_LATER: True}}


def tracked_otherwise(manifest: Mapping[str, Any], setting: Setting) -> bool:
    """Whether its markers were tracked without the embedding as a sender, and that matters."""
    if TRACKS_EMBEDDING in manifest or not (setting.tracking.pairs and setting.task.markers()):
        return False
    return bool(setting.untrained().heads()) and sends_embedding(setting.task)
