"""An existing analysis, described without its host."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from augmented_dml._core.data import Array, Control
from augmented_dml._engine.fit import Fit
from augmented_dml._nuisance.learners import Learner, Learners

Origin = Literal["DoubleML", "EconML", "table", "predictions"]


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
    refit : str
        Code that fits the same analysis with a pool and names it ``refit``.
    """

    origin: Origin
    estimator: str
    outcome: str
    treatment: str
    position: int
    controls: Sequence[Control]
    fit: Fit
    learners: Learners
    reported: tuple[float, float] | None
    refit: str
    ignores_clusters: bool = False
    repetitions: Sequence[float] = ()
    unseeded: Sequence[Learner] = ()
    notes: Sequence[str] = ()

    @property
    def contrast(self) -> Array:
        """The a for which a′θ is the audited effect."""
        return self.fit.data.average_effect(self.position)


def numeric_controls(names: Sequence[object], x: Any) -> list[Control]:
    """Each column of a matrix as a control."""
    return [Control(str(name), np.asarray(x[:, j], dtype=float)) for j, name in enumerate(names)]
