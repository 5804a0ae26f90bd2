"""How a lab's columns fill the fields of any task."""

from collections import Counter

from gatescope.errors import GatescopeError
from gatescope.people.options import SHARED_ROLES
from gatescope.people.table import Role
from gatescope.people.words import folded
from gatescope.tasks import Task
from gatescope.tasks.symmetry import interchangeable

_ALSO_FOUND_AS = {"symbol": "letter stimulus stim"}


def roles_of(task: Task) -> dict[str, Role]:
    """A role for each field that varies, by its name. The last is that of the right answer.

    A field whose tokens are mere names, and its own, may hold any labels. The others have codes.
    """
    *shown, last = task.fields
    uses = Counter([*task.answers, *(token for field in shown for token in task.fields[field])])
    roles = {}
    for field in (field for field in shown if len(task.fields[field]) > 1):
        if field in (*SHARED_ROLES, "answer"):
            raise GatescopeError(f"{field} is a column of every task's trials: rename that field")
        tokens = task.fields[field]
        is_free = field in interchangeable(task) and all(uses[token] == 1 for token in tokens)
        codes = {} if is_free else _codes(task, tokens)
        headers = _ALSO_FOUND_AS.get(field, "")
        roles[field] = Role(headers, column_of(task, field), codes, True, is_free)
    answers = _codes(task, tuple(dict.fromkeys([*task.answers, *task.fields[last]])))
    return roles | {"answer" if last in SHARED_ROLES else last: Role("", "answer", answers)}


def column_of(task: Task, field: str) -> str:
    """A field's column in the table of trials, where its own name may be taken."""
    return "answer" if field == list(task.fields)[-1] else f"shown_{field}"


def _codes(task: Task, tokens: tuple[str, ...]) -> dict[str, str]:
    """Each token under its `--code` name, with its spellings."""
    aliases = {token: [a for a in task.aliases if task.aliases[a] == token] for token in tokens}
    return {
        folded(token).replace("-", "_"): " ".join([token, folded(token), *aliases[token]])
        for token in tokens
    }
