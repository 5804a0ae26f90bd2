"""Groups of flags that several commands share.

A command's parameter whose name is in `_GROUPS` stands for the parameters of that function. The
command line gives those, and the command gets what the function makes of them.
"""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from gatescope.cli.lab_flags import lab_options
from gatescope.cli.opening import any_model, small_model
from gatescope.cli.options import task_settings

_GROUPS: dict[str, Callable[..., Any]] = {
    "task": task_settings,
    "lab": lab_options,
    "opened": small_model,
    "opened_any": any_model,
    "opened_on_any_task": partial(any_model, any_task=True),
}


def with_flag_groups(command: Callable[..., Any]) -> Callable[..., Any]:
    """The command, with each group's flags in the place of the parameter that has its name.

    A keyword-only parameter is no flag.
    """
    parameters = inspect.signature(command).parameters
    own = {name: p for name, p in parameters.items() if p.kind != p.KEYWORD_ONLY}
    groups = {name: with_flag_groups(_GROUPS[name]) for name in own if name in _GROUPS}
    added = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def run(**arguments: Any) -> Any:
        for name, flags in added.items():
            arguments[name] = groups[name](**{flag: arguments.pop(flag) for flag in flags})
        return command(**arguments)

    listed = [p for name in own for p in (added[name].values() if name in added else [own[name]])]
    # What is required comes first, then the command's own flags, and then the shared ones.
    listed.sort(key=lambda p: 0 if p.default is p.empty else 1 if p.name in own else 2)
    run.__signature__ = inspect.Signature(listed)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in listed}
    return run
