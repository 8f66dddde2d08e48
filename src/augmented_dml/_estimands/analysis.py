"""An existing analysis, described without its host."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy import sparse

from augmented_dml._core.averages import Arms, Scope
from augmented_dml._core.controls import Control, Layout
from augmented_dml._core.data import Array, Data
from augmented_dml._estimands.coefficient import Fit
from augmented_dml._estimands.means import ArmModels
from augmented_dml._learning.foreign.arms import CrossFittedArms
from augmented_dml._learning.foreign.learners import Learner, Learners

Origin = Literal["DoubleML", "EconML", "estimate", "did", "table", "predictions"]
# Of a sparse matrix, the audit looks for errors along this many columns.
SPARSE_COLUMNS = 50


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
    intended : Data, optional
        The data with the fixed effects that the analysis implies, whether or not ``fit`` has them.
    is_transformed : bool
        Whether ``fit`` is on differences or means of the rows, not on the rows themselves.
    knows_folds : bool
        False if the folds of ``fit`` are not those behind its predictions.
    ignores_clusters : bool
        Whether the reported error ignores the data's clusters.
    repetitions : sequence of float
        The estimates of the fit's own repeated splits.
    unseeded : sequence of Learner
        The learners, as given, that were fitted with a ``random_state`` of None.
    readings : sequence of (name, role, how)
        How each column of a table was read.
    instruments : sequence of str
        The names of the columns of ``data.z``.
    panel : mapping
        The rows' labels in each named fixed effect.
    """

    origin: Origin
    estimator: str
    outcome: str
    treatment: str
    position: int
    fit: Fit
    learners: Learners
    reported: tuple[float, float] | None
    intended: Data | None = None
    is_transformed: bool = False
    knows_folds: bool = True
    ignores_clusters: bool = False
    repetitions: Sequence[float] = ()
    unseeded: Sequence[Learner] = ()
    notes: Sequence[str] = ()
    readings: Sequence[tuple[str, str, str]] = ()
    instruments: Sequence[str] = ()
    panel: Mapping[str, Any] = field(default_factory=dict)

    @property
    def data(self) -> Data:
        """What the challenger is fitted to."""
        return self.intended or self.fit.data

    @cached_property
    def controls(self) -> list[Control]:
        """The controls that vary, with names and levels as text."""
        return varying_controls(self.data)

    @property
    def contrast(self) -> Array:
        """The a for which a′θ is the audited effect."""
        return self.fit.data.average_effect(self.position)


@dataclass(frozen=True)
class AverageAnalysis:
    """An average effect, and how it was estimated. Most attributes are those of ``Analysis``.

    Attributes
    ----------
    models : CrossFittedArms
        The user's data, estimand, folds, and learners or their predictions.
    arms, theta, influence
        The predictions, the estimate and each row's influence on it, on the audited split.
    learners : (outcome, treatment)
        In a few words.
    refittable : ArmModels, optional
        The outcome's models, if they can learn another target.
    arm : int
        The one whose effect against the baseline this is.
    arm_labels : sequence
        All arms' labels, from the baseline's on, unless they are just 0 and 1.
    take_up : (CrossFittedArms, Arms), optional
        The treatment's models and predictions, where the arms are an instrument's values.
    """

    origin: Origin
    estimator: str
    outcome: str
    treatment: str
    models: CrossFittedArms
    scope: Scope
    arms: Arms
    theta: float
    influence: Array
    reported: tuple[float, float]
    learners: tuple[str, str]
    repetitions: Sequence[float] = ()
    notes: Sequence[str] = ()
    extrapolate: bool = False
    refittable: ArmModels | None = None
    arm: int = 1
    arm_labels: Sequence[Any] = ()
    take_up: tuple[CrossFittedArms, Arms] | None = None
    instruments: Sequence[str] = ()

    @property
    def data(self) -> Data:
        """What the challenger is fitted to."""
        return self.models.data


def varying_controls(data: Data) -> list[Control]:
    """The controls that vary, with names and levels as text."""
    x, layout = data.x, data.layout
    assert layout is not None
    if sparse.issparse(x):
        fullest = np.sort(np.argsort(-x.getnnz(axis=0), kind="stable")[:SPARSE_COLUMNS])
        x, layout = x[:, fullest].toarray(), Layout(tuple(layout.names[j] for j in fullest))
    controls = [
        Control(str(c.name), c.values.astype(float), c.levels and tuple(map(str, c.levels)))
        for c in layout.controls(x)
    ]
    return [c for c in controls if (c.values != c.values[0]).any()] or controls[:1]
