"""What an audit was asked, in a form that can be run and can be printed as code."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pandas.api.types import is_list_like

from augmented_dml._audit import code
from augmented_dml._audit.tables import PREDICTIONS, table_analyses
from augmented_dml._fits import Audited, read_fit
from augmented_dml._learning.foreign.estimators import RandomState, integer_seed
from augmented_dml._learning.foreign.learners import Learner, Pool, pool_learners
from augmented_dml._tables.names import listed
from augmented_dml._tables.options import Reading
from augmented_dml.errors import InputError

_DEFAULTS = {**vars(Reading()), "model_y": "linear", "model_t": "linear", "challenger": "auto"}
_NAMES = (
    "outcome",
    "treatment",
    "controls",
    "cluster",
    "weights",
    "fixed_effects",
    "instruments",
    "categorical",
    "units",
)


@dataclass(frozen=True)
class Request:
    """A fit or a table, the arguments that describe its analysis, and the challenger."""

    subject: Any
    arguments: dict[str, Any]
    challenger: Pool
    seed: int
    n_jobs: int | None

    @classmethod
    def of(
        cls,
        subject: Any,
        arguments: dict[str, Any],
        challenger: Pool,
        random_state: RandomState,
        n_jobs: int | None,
    ) -> "Request":
        """With the seed drawn, and without the arguments that are None."""
        given = {name: value for name, value in arguments.items() if value is not None}
        names = _NAMES if "outcome" in given else ()
        given |= {k: listed(v) for k, v in given.items() if k in names and is_list_like(v)}
        return cls(subject, given, challenger, integer_seed(random_state), n_jobs)

    @property
    def is_table(self) -> bool:
        """Whether the subject is a frame or a file."""
        return "outcome" in self.arguments

    def analyses(self) -> Sequence[Audited]:
        """One for each outcome and treatment."""
        if self.is_table:
            return table_analyses(self.subject, dict(self.arguments), self.seed, self.n_jobs)
        return read_fit(self.subject, self.arguments, seed=self.seed, n_jobs=self.n_jobs)

    def pool(self) -> list[Learner]:
        """The challenger's own members."""
        if learners := pool_learners(self.challenger, self.seed):
            return learners
        raise InputError("The audit needs a challenger. Use 'auto' or a list of learners.")

    def code(self, effect: int) -> str:
        """Code that gives one effect's challenger the name ``refit``."""
        arguments = {
            name: _as_names(value) if name in _NAMES and self.is_table else value
            for name, value in (self.arguments | {"challenger": self.challenger}).items()
            if name not in _DEFAULTS or repr(value) not in (repr(_DEFAULTS[name]), "[]", "()")
        }
        # Rows of data are never written out, however they were given.
        rows = PREDICTIONS if self.is_table else self.arguments
        arguments |= {
            k: object() for k, v in arguments.items() if k in rows and not isinstance(v, str)
        }
        arguments |= ({"effect": effect} if effect else {}) | {"random_state": self.seed}
        return code.call("reestimate", self.subject, "data" if self.is_table else "fit", arguments)


def _as_names(names: Any) -> Any:
    """Column names as text, which finds a column whatever the type of its label."""
    if names is ...:
        return names
    return [*map(str, names)] if isinstance(names, list) else str(names)
