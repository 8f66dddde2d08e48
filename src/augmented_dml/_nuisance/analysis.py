"""An existing analysis, described without its host."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from augmented_dml._core.problem import Array, Problem
from augmented_dml._nuisance.crossfit import CrossFitter
from augmented_dml._nuisance.fitted import Learner
from augmented_dml._nuisance.sources import Sources

Origin = Literal["DoubleML", "EconML", "table", "predictions"]


@dataclass(frozen=True)
class Control:
    """A control as its user knows it. A categorical one holds positions in ``levels``."""

    name: str
    values: Array
    levels: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Analysis:
    """One treatment's effect on one outcome, and how it was estimated.

    Attributes
    ----------
    estimator : str
        The class or the procedure, for reports.
    position : int
        The treatment's column in ``problem.t``.
    fitter : CrossFitter
        Holds the controls and the folds, and remembers the stored predictions.
    sources : Sources
        What reproduces the estimate.
    m, l, g : Learner, optional
        The user's learners, where they can be fitted again.
    reported : (estimate, standard error), optional
        None if nothing was reported beyond what ``sources`` gives.
    ignores_clusters : bool
        Whether the reported error ignores the clusters in ``problem``.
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
    problem: Problem
    fitter: CrossFitter
    sources: Sources
    m: Learner | None
    l: Learner | None
    g: Learner | None
    reported: tuple[float, float] | None
    refit: str
    ignores_clusters: bool = False
    repetitions: Sequence[float] = ()
    unseeded: Sequence[Learner] = ()
    notes: Sequence[str] = ()

    @property
    def contrast(self) -> Array:
        """The a for which a′θ is the audited effect."""
        return self.problem.average_effect(self.position)


def numeric_controls(names: Sequence[object], x: Any) -> list[Control]:
    """Each column of a matrix as a control."""
    return [Control(str(name), np.asarray(x[:, j], dtype=float)) for j, name in enumerate(names)]
