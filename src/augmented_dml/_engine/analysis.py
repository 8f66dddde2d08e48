"""An existing analysis, described without its host."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from augmented_dml._core.controls import Control
from augmented_dml._core.data import Array
from augmented_dml._engine.fit import Fit
from augmented_dml._nuisance.learners import Learner, Learners

Origin = Literal["DoubleML", "EconML", "estimate", "table", "predictions"]


@dataclass(frozen=True)
class Analysis:
    """One treatment's effect on one outcome, and how it was estimated.

    Attributes
    ----------
    estimator : str
        The class or the procedure, for reports.
    position : int
        The treatment's column in ``data.t``.
    fit : Fit
        Reproduces the estimate, from stored predictions where there are any.
    learners : Learners
        The user's own learner of each role, where it can be fitted again.
    reported : (estimate, standard error), optional
        None if nothing was reported beyond what ``fit`` gives.
    ignores_clusters : bool
        Whether the reported error ignores the data's clusters.
    repetitions : sequence of float
        The estimates of the fit's own repeated splits.
    unseeded : sequence of Learner
        The learners, as given, that were fitted with a ``random_state`` of None.
    """

    origin: Origin
    estimator: str
    outcome: str
    treatment: str
    position: int
    fit: Fit
    learners: Learners
    reported: tuple[float, float] | None
    ignores_clusters: bool = False
    repetitions: Sequence[float] = ()
    unseeded: Sequence[Learner] = ()
    notes: Sequence[str] = ()

    @property
    def controls(self) -> list[Control]:
        """The controls, with names and levels as text."""
        data = self.fit.data
        assert data.layout is not None
        return [
            Control(str(c.name), c.values, c.levels and tuple(map(str, c.levels)))
            for c in data.layout.controls(data.x)
        ]

    @property
    def contrast(self) -> Array:
        """The a for which a′θ is the audited effect."""
        return self.fit.data.average_effect(self.position)
