"""What `likeness` takes as models: networks, folders of seeds, and study files."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from os import PathLike
from pathlib import Path

from torch.nn import Module

from gatescope.api.results import Results, results
from gatescope.errors import GatescopeError, warn
from gatescope.files import Location
from gatescope.models import Subject
from gatescope.models.registry import OwnModel
from gatescope.people.standings import BASELINE, MODEL, UNTRAINED, Candidate, baseline_label
from gatescope.settings import seeds_text
from gatescope.store.opening import Model, is_shipped, load
from gatescope.tasks.registry import GivenTask as TaskGiven

Given = Model | Results
Models = Given | Iterable[Given] | Mapping[str, Given]
Source = Subject | Results | Path  # a path is that of a study file, still to be run


def sources(models: Models, device: str | None) -> dict[str, Source]:
    """By label: a mapping's key, a name as it was written, or a network's kind."""
    if isinstance(models, Mapping):
        named = [(str(label), _opened(each, device)) for label, each in models.items()]
    else:
        alone = isinstance(models, str | Module) or not isinstance(models, Iterable)
        given = [models] if alone else list(models)  # type: ignore[arg-type]
        opened = [_opened(each, device) for each in given]  # type: ignore[arg-type]
        named = [(_name(each, source), source) for each, source in zip(given, opened, strict=True)]
    if not named:
        raise GatescopeError("there is no model to set against the people: give at least one")
    counts, found = Counter(label for label, _ in named), dict[str, Source]()
    for index, (label, source) in enumerate(named, 1):
        found[label if counts[label] == 1 else f"{label} ({index})"] = source
    return found


def candidates(
    found: Mapping[str, Subject | Results], epochs: Iterable[float] | None, device: str | None
) -> list[Candidate]:
    listed, untrained = list[Candidate](), dict[str, Candidate]()
    for label, source in found.items():
        if isinstance(source, Results):
            listed += _of_results(label, source, epochs, device, len(found) == 1)
            continue
        listed.append(Candidate(label, {None: _giving(source)}))
        alike = str((source.architecture.describe(), source.task.describe()))
        if alike not in untrained and (fresh := source.untrained()) is not None:
            name = baseline_label(f"untrained {label}")
            untrained[alike] = Candidate(name, {None: _giving(fresh)}, UNTRAINED, is_last=False)
    labels = [each.label for each in listed]
    for label in labels:
        if labels.count(label) > 1 or label.startswith(f"{BASELINE}: "):
            raise GatescopeError(f"the label {label!r} is taken: give that model another")
    return [*listed, *untrained.values()]


def open_source(name: Location, task: TaskGiven = None, own: OwnModel = None) -> Source:
    if (path := Path(name)).suffix.lower() == ".toml":
        return path
    if is_shipped(name) or not path.is_dir():
        return load(name, task, own)
    if (of_seed := path / "model.safetensors").is_file():
        return load(of_seed, task, own)
    return results(path, task=task or None, model=own)


def _opened(model: Given, device: str | None) -> Source:
    found = open_source(model) if isinstance(model, str | PathLike) else model
    if isinstance(found, Results | Path):
        return found
    if not isinstance(found, Subject | Module):
        raise GatescopeError(f"expected a model, a folder or a study file, not {model!r:.60}")
    return load(found, device=device)


def _name(given: object, source: Source) -> str:
    if isinstance(given, str | PathLike):
        return str(given)
    return source.architecture.kind if isinstance(source, Subject) else source.name


def _giving(model: Subject) -> Callable[[], Subject]:
    return lambda: model


def _of_results(
    label: str, found: Results, epochs: Iterable[float] | None, device: str | None, alone: bool
) -> Iterator[Candidate]:
    """A seed that stopped before an epoch gives its last model."""

    def network(seed: int, epoch: float, setting: str) -> Subject:
        return load(found.model(seed, epoch, setting), device=device)

    settings = found.tables["runs"].groupby("setting", sort=False)
    if found.tables["runs"]["failure"].astype(bool).all():
        raise GatescopeError(f"every seed of {label} failed, so it has no model")
    for setting, runs in settings:
        name = label if len(settings) == 1 else str(setting) if alone else f"{label}: {setting}"
        if (failed := runs["failure"].astype(bool)).any():
            warn(f"{name}: the failed seeds, {seeds_text(runs['seed'][failed])}, are left out")
        if not (ends := dict(runs.loc[~failed, ["seed", "epochs"]].itertuples(index=False))):
            continue
        points = _points(epochs, max(ends.values()), int(found.tables["runs"]["epochs"].max()))
        for epoch in points:
            networks = {s: partial(network, s, min(epoch, ends[s]), setting) for s in ends}
            kind, is_last = MODEL if epoch else UNTRAINED, epoch == points[-1]
            yield Candidate(f"{name}, epoch {epoch:g}", networks, kind, name, epoch, is_last)


def _points(epochs: Iterable[float] | None, last: int, longest: int) -> list[float]:
    if epochs is None:
        return sorted({0, *(2**power for power in range(last.bit_length())), last})
    if (latest := max(epochs)) > longest:
        raise GatescopeError(f"there is no epoch {latest:g}: training ended at epoch {longest}")
    return sorted({min(epoch, last) for epoch in epochs})
