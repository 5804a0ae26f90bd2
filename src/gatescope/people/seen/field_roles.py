"""How a lab's columns fill the fields of any task."""

from gatescope.errors import GatescopeError
from gatescope.people.options import SHARED_ROLES
from gatescope.people.table import Role
from gatescope.people.words import folded
from gatescope.tasks import Task
from gatescope.tasks.symmetry import mere_labels

_ALSO_FOUND_AS = {"symbol": "letter stimulus stim"}


def roles_of(task: Task) -> dict[str, Role]:
    """A role for each field that varies, by its name. The last is that of the right answer.

    A field whose tokens are mere names, and its own, may hold any labels. The others have codes.
    """
    *shown, last = task.fields
    roles = {}
    for field in (field for field in shown if len(task.fields[field]) > 1):
        if field in (*SHARED_ROLES, "answer"):
            raise GatescopeError(f"{field} is a column of every task's trials: rename that field")
        is_free = field in mere_labels(task)
        codes = {} if is_free else _codes(task, task.fields[field])
        headers = _ALSO_FOUND_AS.get(field, "")
        roles[field] = Role(headers, column_of(task, field), codes, True, is_free)
    answers = _codes(task, tuple(dict.fromkeys([*task.answers, *task.fields[last]])))
    answer = Role("", "answer", answers, may_be_withheld=True)
    return roles | {"answer" if last in SHARED_ROLES else last: answer}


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
