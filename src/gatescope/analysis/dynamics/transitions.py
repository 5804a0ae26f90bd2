"""Finds the jump in a training curve: when it comes, how wide it is, or that there is none."""

from collections.abc import Iterable
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from gatescope.analysis.base import FinishedRun
from gatescope.analysis.scores import base_rate_loss
from gatescope.statistics.seeds import POSITIVE, censored_median, seed_mean

FLAT_EPOCHS = 0.25
FLAT_RATE = 0.25  # a flat loss falls by less than this share of itself an epoch
PLATEAU_LEVELS = 0.5, 0.9  # as shares of the loss of always giving the answers' base rates
LEARNT_LEVEL = 0.1
SLOPE_EPOCHS = 0.5
FIT_EPOCHS = 4.0  # on each side of the steepest point
WIDEST_EPOCHS = 6.0
BETTER_THAN_LINE = 0.75  # the most squared error a step may leave, as a share of a line's
LEAST_LOSS_FALL = 0.25  # as a share of the loss when the plateau begins
LEAST_MARKER_RISE = 0.15
HALFWAY = 0.75  # between a marker's chance and its ceiling


class Jump(NamedTuple):
    """A logistic step: its centre, its 10% to 90% width, and its height. NaN if there is none."""

    epoch: float = np.nan
    width: float = np.nan
    height: float = np.nan


def plateau_start(epochs: np.ndarray, loss: np.ndarray, base_loss: float) -> float:
    """When the loss first flattens at the level of a heuristic, or failing that at any level.

    Most runs pause at the base rates first, and leaving them is not the transition. A run that
    learns at once has only a shoulder: its plateau is where it slows most before learning.
    """
    span = max(FLAT_EPOCHS, np.diff(epochs).min()) if len(epochs) > 1 else 1
    kept = np.interp(epochs + span, epochs, loss, right=np.nan) / np.maximum(loss, 1e-30)
    level = loss / base_loss
    before_learning = (np.minimum.accumulate(level) > LEARNT_LEVEL) & ~np.isnan(kept)
    heuristic = before_learning & (level >= PLATEAU_LEVELS[0]) & (level <= PLATEAU_LEVELS[1])
    flat = before_learning & (kept > 1 - FLAT_RATE * span)
    shoulder = epochs[heuristic][np.argsort(-kept[heuristic])]
    starts = [*epochs[flat & heuristic], *epochs[flat], *shoulder]
    return float(starts[0]) if starts else np.nan


def steepest_rise(epochs: np.ndarray, values: np.ndarray) -> float:
    """The middle of the half epoch over which the curve rises most."""
    if len(epochs) < 2:
        return np.nan
    span = max(SLOPE_EPOCHS, float(np.diff(epochs).min()))
    rises = np.interp(epochs + span, epochs, values, right=np.nan) - values
    return np.nan if np.isnan(rises).all() else float(epochs[np.nanargmax(rises)] + span / 2)


def find_jump(epochs: np.ndarray, values: np.ndarray, least: float) -> Jump:
    """Fit a step where the curve gains most. A low, gradual or unfinished one is no jump."""
    # The best so far of a running median: neither a spike nor the recovery from one is a gain.
    medians = [np.median(values[np.abs(epochs - epoch) <= SLOPE_EPOCHS]) for epoch in epochs]
    steepest = steepest_rise(epochs, np.maximum.accumulate(np.array(medians)))
    near = np.abs(epochs - steepest) <= FIT_EPOCHS
    if near.sum() < 5:
        return Jump()
    x, y = epochs[near], values[near] - values[near].mean()
    centres, widths = (
        grid.reshape(-1, 1)
        for grid in np.meshgrid(
            steepest + np.linspace(-2, 2, 161), np.geomspace(0.05, 2 * WIDEST_EPOCHS, 80)
        )
    )
    steps = expit((x - centres) * 2 * np.log(9) / widths)
    steps -= steps.mean(1, keepdims=True)
    overlap, size = (steps * y).sum(1), (steps**2).sum(1) + 1e-12
    best = np.argmax(overlap / np.sqrt(size))
    jump = Jump(centres[best, 0], widths[best, 0], overlap[best] / size[best])
    whole = epochs[0] <= jump.epoch - jump.width / 2 and jump.epoch + jump.width <= epochs[-1]
    missed_by_line = ((y - np.polyval(np.polyfit(x, y, 1), x)) ** 2).sum()
    steplike = ((y - jump.height * steps[best]) ** 2).sum() <= BETTER_THAN_LINE * missed_by_line
    sharp = steplike and jump.width <= WIDEST_EPOCHS
    return jump if whole and sharp and jump.height >= least else Jump()


def transitions(curve: pd.DataFrame, markers: Iterable[str], base_loss: float) -> pd.DataFrame:
    """One run's row for the loss and for each tracked marker, looking after the plateau begins."""
    if "loss" not in curve:
        return pd.DataFrame()
    # A row's loss is the mean since the row before, so it belongs halfway between them.
    middles = curve["epoch"].rolling(2).mean().to_numpy()[1:]
    loss = curve["loss"].to_numpy()[1:]
    start = plateau_start(middles, loss, base_loss)
    curves = {"loss": (middles, -loss, LEAST_LOSS_FALL * np.interp(start, middles, loss))}
    for name in markers:
        if name in curve:
            curves[name] = (curve["epoch"].to_numpy(), curve[name].to_numpy(), LEAST_MARKER_RISE)
    rows = []
    for name, (epochs, values, least) in curves.items():
        epochs, values = epochs[epochs >= start], values[epochs >= start]
        jump, passed = find_jump(epochs, values, least), epochs[values >= HALFWAY]
        rows.append(
            {"curve": name, "plateau": start, "steepest": steepest_rise(epochs, values)}
            | jump._asdict()
            | {"censored": np.isnan(jump.epoch), "halfway": passed[0] if len(passed) else np.nan}
        )
    return pd.DataFrame(rows)


def summarise_transitions(table: pd.DataFrame) -> pd.DataFrame:
    """Over seeds: each curve's median epoch and mean width, and the median lags between curves.

    A lag uses the seeds in which both curves make it. `censored` counts the others.
    """
    curves = list(dict.fromkeys(table["curve"]))
    by = {
        column: table.pivot(index="seed", columns="curve", values=column)
        for column in ("epoch", "width", "halfway")
    }
    measured = [("epoch", name, by["epoch"][name]) for name in curves]
    measured += [("width", name, by["width"][name]) for name in curves]
    for measure, column, among in ("lag", "epoch", curves), ("halfway lag", "halfway", curves[1:]):
        measured += [
            (measure, f"{second} - {first}", by[column][second] - by[column][first])
            for first, second in combinations(among, 2)
        ]
    rows = []
    for measure, name, series in measured:
        values = series.to_numpy(dtype=float)
        seen = values[~np.isnan(values)]
        # One gate that comes tens of epochs late would swamp a mean lag.
        median = censored_median(values if measure == "epoch" else seen)
        estimate = seed_mean(seen, POSITIVE) if measure == "width" else median
        censored = {"censored": len(values) - len(seen)}
        rows.append({"measure": measure, "curve": name} | estimate._asdict() | censored)
    return pd.DataFrame(rows)


def transitions_of(run: FinishedRun) -> pd.DataFrame:
    return transitions(run.curve, run.model.task.markers(), base_rate_loss(run.model.split("dev")))
