"""Learners, their predictions, and which of them serve each role."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from sklearn.base import clone

from augmented_dml._core.data import Array
from augmented_dml._learning.foreign.estimators import (
    Estimator,
    describe,
    is_linear,
    last_step,
    predicts_classes,
    same_learner,
    seeded,
    with_coefficients,
)
from augmented_dml._learning.foreign.least_squares import LEAST_SQUARES
from augmented_dml._learning.foreign.views import detach
from augmented_dml._learning.learn import SEARCH
from augmented_dml._learning.regressor import AdditiveParts, LibraryRegressor, SparseLinear
from augmented_dml.errors import InputError

Pool = Literal["auto"] | Sequence[Estimator] | None


@dataclass(frozen=True, eq=False)
class Learner:
    """An unfitted estimator, or one for each fold, under the name that messages give it.

    Attributes
    ----------
    is_ours : bool
        Whether the package chose it. It then takes plain numbers, and any real target.
    is_for_g : bool
        Whether the user gave it for g, rather than for Y.
    by_column : tuple of Learner
        If given, these take its place, one for each column of the target.
    """

    name: str
    estimators: tuple[Estimator, ...]
    is_ours: bool = False
    by_column: tuple["Learner", ...] = ()
    is_for_g: bool = False

    @classmethod
    def of(cls, name: str, estimator: Estimator) -> "Learner":
        """The same estimator on every fold."""
        return cls(name, (estimator,))

    @property
    def label(self) -> str:
        """The name with the kind of estimator, such as ``ml_m (Ridge)``."""
        return f"{self.name} ({self.kind})"

    @property
    def kind(self) -> str:
        """The kind of estimator, such as ``StandardScaler + Ridge``."""
        return ", ".join(each.kind for each in self.by_column) or describe(self.estimators[0])

    @property
    def linear(self) -> bool:
        """Whether the predictions are exactly linear in the target."""
        return all(map(is_linear, self.estimators))

    @property
    def linear_in_features(self) -> bool:
        """Whether it is least squares on some features, with or without a penalty."""
        return all(type(last_step(estimator)) in LEAST_SQUARES for estimator in self.estimators)

    @property
    def in_library(self) -> bool:
        """Whether it is one of the library's own learners."""
        return self.is_ours and isinstance(self.estimators[0], LibraryRegressor)

    @property
    def classifies(self) -> bool:
        """Whether the learner is a classifier."""
        return not self.by_column and predicts_classes(self.estimators[0])

    def for_fold(self, fold: int) -> Estimator:
        """A fresh copy to fit on one fold."""
        return clone(self.estimators[fold % len(self.estimators)], safe=False)

    def frozen(self, fitted: "OutOfFold") -> "Learner":
        """A library learner that keeps, on each fold, the features and penalties of this fit."""
        assert fitted.models is not None
        return replace(self, estimators=tuple(detach(m)[1].frozen() for (m,) in fitted.models))

    def same_as(self, other: "Learner") -> bool:
        """Whether a fit of one can stand for a fit of the other."""
        columns = self.by_column, other.by_column
        alike = self.is_ours == other.is_ours and all(map(Learner.same_as, *columns))
        return alike and same_learner(self.estimators, other.estimators)


@dataclass(frozen=True)
class OutOfFold:
    """Out-of-fold predictions, (n, c), and each fold's models if they were kept.

    A fold has one regressor for each column, or one classifier for several. ``unsettled``
    says that the rounds under fixed effects reached their cap.
    """

    values: Array
    models: list[list[Estimator]] | None = None
    unsettled: bool = False

    @classmethod
    def stack(cls, parts: Sequence["OutOfFold"]) -> "OutOfFold":
        """The parts' columns side by side."""
        if len(parts) == 1:
            return parts[0]
        values = np.hstack([part.values for part in parts])
        kept = [part.models for part in parts if part.models is not None]
        models = [[model for each in fold for model in each] for fold in zip(*kept, strict=True)]
        unsettled = any(part.unsettled for part in parts)
        return cls(values, models if len(kept) == len(parts) else None, unsettled)

    def combine(self, weights: Array) -> "OutOfFold":
        """A linear learner's fit to the same combination of its targets, without fitting."""
        values = self.values @ weights[:, None]
        if self.models is None:
            return OutOfFold(values)
        combined = []
        for fold in self.models:
            coef = weights @ [last_step(model).coef_ for model in fold]
            intercept = float(weights @ [last_step(model).intercept_ for model in fold])
            combined.append([with_coefficients(fold[0], coef, intercept)])
        return OutOfFold(values, combined)

    def fold(self, index: int) -> list[Estimator]:
        """One fold's models."""
        assert self.models is not None
        return self.models[index]


# A learner to fit, or predictions to use as they are.
Source = Learner | OutOfFold


@dataclass(frozen=True)
class Learners:
    """The candidates for m, ℓ and g. The one with the least out-of-fold loss serves its role.

    In a pool, every prediction of T by ``treatment_pool`` is also a control. With
    ``l_follows_g``, the winner for g is also fitted to Y, for a host that reports ℓ̂. Where g
    is given as predictions, ``behind_g`` may hold the learner that made them. With instruments,
    m and the pool predict those, and ``r`` may hold the candidates for T.
    """

    m: Sequence[Source] = ()
    l: Sequence[Source] = ()
    g: Sequence[Source] = ()
    treatment_pool: Sequence[Source] = ()
    l_follows_g: bool = False
    behind_g: Sequence[Learner] = ()
    r: Sequence[Source] = ()

    @classmethod
    def of(cls, m: Source | None, l: Source | None, g: Source | None = None) -> "Learners":
        """At most one candidate for each role."""
        of_m, of_l, of_g = (() if source is None else (source,) for source in (m, l, g))
        return cls(of_m, of_l, of_g)

    @classmethod
    def competing(cls, m: Sequence[Source], l: Sequence[Source], g: Sequence[Source]) -> "Learners":
        """A pool in which each candidate keeps to its role; with one of each, no pool."""
        return cls(m, l, g, m if len(m) > 1 or len(g) > 1 else ())

    @classmethod
    def for_host(cls, m: Sequence[Source], l: Sequence[Source], g: Sequence[Source]) -> "Learners":
        """A host's candidates. They form a pool if the library has taken over a role."""

        def is_library(role: Sequence[Source]) -> bool:
            return any(isinstance(source, Learner) and source.is_ours for source in role)

        if not (is_library(m) or is_library(l) or is_library(g)):
            return cls(m, l, g)
        return cls(m, () if is_library(l) else l, g, m, l_follows_g=is_library(l))

    @property
    def described(self) -> tuple[str, str]:
        """What serves as the outcome model and as the treatment model, in a few words."""

        def words(role: Sequence[Source]) -> str:
            if len(role) > 1:
                return f"pool of {len(role)}"
            return role[0].kind if role and isinstance(role[0], Learner) else "given predictions"

        return words(self.g or self.l), words(self.treatment_pool or self.m)

    @property
    def is_library(self) -> bool:
        """Whether the library competes for both models, whatever else does."""
        return has_library(self.treatment_pool) and has_library(self.g)

    def pooled(self, extra: Sequence[Source]) -> "Learners":
        """With ``extra`` members, if any. All then predict T, and all regressors compete for g."""
        if not extra:
            return self
        of_g = (s for s in self.g if not (isinstance(s, Learner) and s.classifies))
        members = distinct([*self.m, *of_g, *self.treatment_pool, *extra])
        fittable = (s for s in members if isinstance(s, Learner))
        regressors = [s for s in fittable if not (s.classifies or s.by_column)]
        if not regressors:
            raise InputError("The pool has no regressor to learn g with. Add one, or use 'auto'.")
        return replace(self, g=regressors, treatment_pool=members)


def distinct(sources: Sequence[Source]) -> list[Source]:
    """The sources without those that repeat an earlier one."""
    kept: list[Source] = []
    for source in sources:
        alike = (
            s
            for s in kept
            if isinstance(s, Learner) and isinstance(source, Learner) and source.same_as(s)
        )
        if not (any(s is source for s in kept) or any(alike)):
            kept.append(source)
    return kept


def in_library(sources: Sequence[Source]) -> list[Learner]:
    """Those that are the library's own learners."""
    return [each for each in sources if isinstance(each, Learner) and each.in_library]


def has_library(sources: Sequence[Source]) -> bool:
    """Whether the library competes among them, as it does not where just its lasso is named."""
    return len(in_library(sources)) > 1


def side_by_side(learners: list[Learner]) -> Learner:
    """One learner for a target whose columns each have their own."""
    first = learners[0]
    if len(learners) == 1 or (not first.classifies and all(map(first.same_as, learners))):
        return replace(first, name=first.name.partition("[")[0])
    return Learner(first.name.partition("[")[0], (), by_column=tuple(learners))


def library(seed: int) -> list[Learner]:
    """The members of the default pool."""
    members = {"lasso": SparseLinear(random_state=seed), SEARCH: AdditiveParts(seed)}
    return [Learner(name, (member,), is_ours=True) for name, member in members.items()]


def pool_learners(pool: Pool, seed: int) -> list[Learner]:
    """The learners that a ``pool`` option adds. A list may hold ``"auto"`` too."""
    if pool is None:
        return []
    entries = list(pool) if isinstance(pool, list | tuple) else [pool]
    learners: list[Learner] = []
    valid = bool(entries) and isinstance(pool, str | list | tuple)
    for position, entry in enumerate(entries):
        if isinstance(entry, str) and entry == "auto":
            learners += library(seed)
        elif hasattr(entry, "fit") and hasattr(entry, "predict") and not isinstance(entry, type):
            learners.append(Learner.of(f"pool[{position}]", seeded(entry, seed)))
        else:
            valid = False
    if not valid:
        raise InputError(
            f"Invalid pool {pool!r}. Pass 'auto', or a list of scikit-learn estimators such as "
            "[LassoCV(), HistGradientBoostingRegressor()]."
        )
    return learners
