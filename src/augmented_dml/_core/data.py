"""The data of one estimate, and the predictions that its final stage uses."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from augmented_dml._core.controls import Layout
from augmented_dml._core.missed import Missed
from augmented_dml._core.within import FixedEffects
from augmented_dml.errors import InputError

Array = NDArray[np.floating[Any]]
Indices = NDArray[np.intp]
# Gives any rows of a matrix that may be too large to hold.
Span = Callable[[Indices | slice], Array]


@dataclass(frozen=True)
class Data:
    """The model Y = β′(φ(X) ⊗ T) + g(X) + U, and how its rows were sampled.

    Attributes
    ----------
    y : (n,)
    t : (n, q)
        Treatments, or the indicators of a treatment's levels.
    x : (n, controls), optional
        What the learners see. The final stage does not need it.
    basis : (n, p), optional
        φ(X), of full rank. None stands for a constant effect.
    weights : (n,), optional
        Each row's whole weight, ``counts`` included.
    clusters : (n, 1) or (n, 2), optional
        Codes from :func:`cluster_codes`.
    counts, within_variance : (n,), optional
        How many observations a row averages, and the variance of their outcomes.
    layout : Layout, optional
        The names and categories of ``x``.
    absorbed : FixedEffects, optional
        Added to the model, and taken out of every regression.
    z : (n, r), optional
        Instruments, with r ≥ q. U then need only be unrelated to them and to X.
    treatments : tuple, optional
        Their names, for messages.
    chances : (n, arms), optional
        Each arm's, where the design is known. The columns of ``t`` mark all arms but the first.
    blocks : FixedEffects, optional
        Those within which the arms were assigned.
    units : (n,), optional
        What was assigned within them, if not single observations.
    arm_names : tuple of str
        What messages call each arm's rows.
    """

    y: Array
    t: Array
    x: Any = None
    basis: Array | None = None
    weights: Array | None = None
    clusters: Indices | None = None
    counts: Array | None = None
    within_variance: Array | None = None
    layout: Layout | None = None
    absorbed: FixedEffects | None = None
    z: Array | None = None
    treatments: tuple[Any, ...] = ()
    chances: Array | None = None
    blocks: FixedEffects | None = None
    units: Indices | None = None
    arm_names: tuple[str, ...] = ("untreated", "treated")

    def on(self, y: Array) -> "Data":
        """With another outcome."""
        twin = copy(self)
        vars(twin)["y"] = y
        return twin

    @cached_property
    def arms(self) -> Array:
        """An indicator of each arm, (arms, n)."""
        return np.vstack([1 - self.t.sum(axis=1), self.t.T])

    @cached_property
    def arm(self) -> Indices:
        """Each row's arm."""
        return (np.arange(len(self.arms)) @ self.arms).astype(int)

    def in_own_arm(self, values: Array) -> Array:
        """Each row's value, from those of all arms."""
        return np.einsum("kn,kn->n", self.arms, values)

    @property
    def repeats(self) -> Array:
        """The counts, or ones."""
        return np.ones(len(self.y)) if self.counts is None else self.counts

    @property
    def source(self) -> Array:
        """The source of exogenous variation, which m predicts: the instruments, or else T."""
        return self.t if self.z is None else self.z

    @property
    def directions(self) -> Array:
        """The targets of G that become controls: φ·T, and then any φ·Z."""
        return self.phi_t if self.z is None else np.hstack([self.phi_t, self.interact(self.z)])

    @property
    def fixed_effects(self) -> list[str]:
        """The names of what is absorbed."""
        return [] if self.absorbed is None else [*self.absorbed.names]

    @property
    def is_panel(self) -> bool:
        """Whether most rows have a fixed effect, rather than a few having a rare dummy."""
        return self.absorbed is not None and self.mean(self.absorbed.has_own_effect) > 0.5

    def control_name(self, column: int) -> Any:
        """What the user calls a control."""
        return f"column {column}" if self.layout is None else self.layout.names[column]

    def within(self, values: Array) -> Array:
        """The values less their fixed effects, if there are any."""
        return values if self.absorbed is None or not values.size else self.absorbed.within(values)

    def with_effects(self, target: Array, prediction: Array) -> Array:
        """A prediction from the controls, plus the fixed effects of what it leaves."""
        return prediction if self.absorbed is None else target - self.within(target - prediction)

    @property
    def matrix(self) -> Any:
        """The controls as plain numbers."""
        return self.x if self.layout is None or self.x is None else self.layout.encoded(self.x)[0]

    @property
    def phi_t(self) -> Array:
        """The (n, q·p) columns φⱼ·T, whose coefficients are the effect."""
        return self.interact(self.t)

    @property
    def w(self) -> Array:
        """The weights, or ones."""
        return np.ones(len(self.y)) if self.weights is None else self.weights

    @property
    def cluster_counts(self) -> list[int]:
        """How many clusters there are in each way."""
        return [] if self.clusters is None else (self.clusters.max(axis=0) + 1).tolist()

    @property
    def groups(self) -> Indices | None:
        """The first way's clusters."""
        return None if self.clusters is None else self.clusters[:, 0]

    def interact(self, columns: Array) -> Array:
        """Multiply each column by each φⱼ, with j varying fastest."""
        if self.basis is None:
            return columns
        return (columns[:, :, None] * self.basis[:, None, :]).reshape(len(columns), -1)

    def mean(self, values: NDArray[Any]) -> Any:
        """The weighted mean over rows."""
        return self.w @ values / self.w.sum()

    def average_effect(self, treatment: int = 0) -> Array:
        """The contrast a for which a′β is one treatment's effect, averaged over the rows."""
        mean_basis = np.ones(1) if self.basis is None else self.mean(self.basis)
        return np.outer(np.eye(self.t.shape[1])[treatment], mean_basis).ravel()


@dataclass(frozen=True)
class Predictions:
    """Predictions, which are out of fold unless there is a ``hat``.

    Attributes
    ----------
    m_hat : (n, q)
        Of T or, if there are any, of the instruments.
    offset : (n,)
        What the score subtracts from Y: ℓ̂, or an estimate of g.
    g_of_t : (n, q·p), or (n, 0) outside g mode
        G(φⱼ·T), the direction in which a wrong β moves the offset; then any G(φⱼ·Z).
    pool_of_t : (n, q·members), or (n, 0) without a pool
        Every pool member's prediction of T.
    g_of_z : (n, q·p), optional
        G(z), where z is the score's instrument. Row i's noise reaches the other folds through
        G, so its full effect on the score is (zᵢ − G(z)ᵢ)·eᵢ. It changes only the variance.
    halves : tuple of Predictions
        Those of a pool of named learners, when fitted to each half of every training fold.
    missed : Missed, optional
        What neighbours' residuals show that the offset lacks.
    r_hat : (n, q), optional
        With instruments, the prediction of T. Only partialling out needs it.
    hat : callable, optional
        If the predictions come from the rows themselves, through H = QQ′, the rows of Q.
    """

    m_hat: Array
    offset: Array
    g_of_t: Array
    pool_of_t: Array
    g_of_z: Array | None = None
    halves: tuple["Predictions", ...] = ()
    r_hat: Array | None = None
    hat: Span | None = None
    missed: Missed | None = None

    @property
    def t_hat(self) -> Array:
        """The prediction of T."""
        return self.m_hat if self.r_hat is None else self.r_hat

    @property
    def learning_curve(self) -> tuple["Predictions", ...]:
        """The best models' predictions alone, as the halves have them, and then the halves'."""
        return Predictions(self.m_hat, self.offset, self.g_of_t, self.m_hat[:, :0]), *self.halves

    @classmethod
    def of(cls, m_hat: Array, offset: Array) -> "Predictions":
        """Predictions outside the g mode."""
        nothing = np.empty((len(offset), 0))
        return cls(m_hat, offset, nothing, nothing)


Record = TypeVar("Record", Data, Predictions)


def take(record: Record, rows: Indices | slice) -> Record:
    """The same record on a subset of its rows."""
    values = {field.name: getattr(record, field.name) for field in fields(record)}
    values = {k: v for k, v in values.items() if k not in ("layout", "treatments", "arm_names")}
    taken: dict[str, Any] = {
        name: tuple(take(half, rows) for half in v) if name == "halves" else v[rows]
        for name, v in values.items()
        if v is not None
    }
    return replace(record, **taken)


def cluster_codes(labels: ArrayLike) -> Indices:
    """Number the clusters of each column from 0; the result is (n, ways)."""
    table = np.asarray(labels)
    table = table.reshape(len(table), -1)
    codes = np.column_stack([pd.factorize(way, sort=True)[0] for way in table.T])
    if codes.min() < 0:
        raise InputError("Some cluster labels are missing. Label those rows, or remove them.")
    if codes.max(axis=0).min() < 1:
        raise InputError("All rows are in one cluster. Clustered errors need several clusters.")
    return codes


def normalise_weights(weights: ArrayLike, n: int, counts: ArrayLike | None = None) -> Array:
    """Check weights and scale a copy to mean 1, so that penalties do not depend on their unit."""
    try:
        values = np.array(weights, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"weights must be numbers, one for each row ({error}).") from error
    if values.shape not in ((n,), (n, 1)):
        raise InputError(f"weights must hold one number for each of {n} rows, not {values.shape}.")
    if not np.isfinite(values).all() or (values < 0).any() or not values.any():
        raise InputError("weights must be finite, not negative and not all zero. Correct them.")
    values = values.ravel()
    return values / np.average(values, weights=None if counts is None else np.ravel(counts))
