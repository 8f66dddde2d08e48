"""A dose's mean slope, and the mean outcome at each dose.

Each is a model's answer, plus a weighted sum of its residuals. Right weights cancel any error in
the model, and a right model leaves only noise to weight. Both are linear in the outcome.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from augmented_dml._core.allowance import allowance
from augmented_dml._core.averages import beside, scatter
from augmented_dml._core.data import Array, Data, Indices
from augmented_dml._core.effects import Effects, Scored
from augmented_dml._core.members import PoolMember
from augmented_dml._core.missed import notes_on
from augmented_dml._core.overlap import SHARE
from augmented_dml._core.rare import Rare
from augmented_dml._core.variance import cluster_sums
from augmented_dml._learning.design import Design
from augmented_dml._learning.dose import Curves, DoseModel
from augmented_dml._learning.foreign.folds import Folds
from augmented_dml._learning.smoother import Smoother
from augmented_dml._learning.surface import Surface

# A dose is supported if this share of the rows could have had it, and so many had one near it.
_SUPPORTED, _NEAR = 0.8, 5
# The penalties that the representer's features may get, over the number of rows.
_PENALTIES = np.geomspace(1e-4, 10, 11)
# A slope whose error is so many times the least possible gets a note.
_WIDE = 4


@dataclass(frozen=True)
class _Correction:
    """A regression of the residuals in one segment, of which k linear functions are wanted.

    ``wanted`` is those functions of its features, (features, k).
    """

    smoother: Smoother
    wanted: Array

    @cached_property
    def pull(self) -> Array:
        """The weights that it gives the residuals, (n, k)."""
        return (self.smoother.design @ self.smoother.solve(self.wanted)) * self.smoother.w[:, None]

    def influence(self, data: Data, residual: Array) -> Array:
        """That of the residuals, as far as it fits them not."""
        left = residual[:, None] - self.smoother(residual[:, None])
        return self.pull * self.smoother.left_out(left, data)


class Support(NamedTuple):
    """By dose and segment: the share that could have had it, and whether enough had one near."""

    share: Array
    is_seen: np.ndarray

    @property
    def is_enough(self) -> np.ndarray:
        """Marks the doses that are supported."""
        return (self.share >= _SUPPORTED) & self.is_seen


class _Answer(NamedTuple):
    """Some estimates from one surface.

    ``pull`` is the weights of its residuals, and ``features`` the same estimates of its features.
    ``described`` is the weights of anything that is added to the surface at every dose.
    ``influence`` gives, for some residuals, all but the part that comes through its coefficients.
    """

    theta: Array
    pull: Array
    features: Array
    described: Array
    influence: Callable[[Array], Array]


@dataclass(frozen=True)
class DoseFit:
    """``surface_of`` gives the outcome's model for some data, and ``models`` names both."""

    data: Data
    dose: DoseModel
    surface_of: Callable[[Data], Surface]
    models: tuple[str, str]
    folds: Folds

    diagnosis = None
    levels = None
    members: Sequence[PoolMember] = ()

    def on(self, y: Array) -> "DoseFit":
        """For another outcome."""
        return replace(self, data=self.data.on(y))

    @property
    def propensity(self) -> Array:
        """A dose has no arms."""
        return np.empty((0, len(self.data.y)))

    @cached_property
    def surfaces(self) -> list[Surface]:
        """Each with its model of the dose: from all rows, and then from each half of them."""
        whole = self.surface_of(self.data)
        return [whole, *(replace(whole, dose=self.dose.from_half(j), sample=j) for j in (1, 2))]

    @cached_property
    def _weights(self) -> Array:
        """Each row's in each segment."""
        return self.data.interact(self.data.w[:, None])

    @cached_property
    def _shares(self) -> Array:
        return self._weights / self._weights.sum(axis=0)

    def _effects(self, answers: Iterator[_Answer]) -> tuple[Effects, Array]:
        """From each surface's answer; and the weights of the first one's residuals."""
        data, surface, own = self.data, self.surfaces[0], next(answers)
        theta, noise = own.theta, surface.left_out
        if (missed := surface.missed) is None:
            bias = allowance(theta, [half.theta for half in answers])
        else:
            theta = theta + missed.values @ (own.described - own.pull)
            noise = noise - missed.values
            bias = missed.allowance(own.described - own.pull)
        influence = surface.carried(own.features, own.pull) * noise[:, None]
        effects = Effects.of(theta, influence + own.influence(noise), data.clusters)
        unseen = Rare.of(data, own.pull).unseen(effects.se**2)
        return replace(effects, further=unseen, allowance=bias), own.pull

    def _slope(self, surface: Surface) -> _Answer:
        data, shares, dose = self.data, self._shares, surface.dose
        below, above = self.dose.neighbours
        steps, table = (above - below)[:, None], _candidates(dose, dose.t)
        scale = np.append(1, table[:, 1:].std(axis=0).clip(min=1e-12))
        table = (table - np.append(0, table[:, 1:].mean(axis=0))) / scale
        slopes = (_candidates(dose, above) - _candidates(dose, below)) / steps / scale
        corrections = [_riesz(table, slopes, w, data.groups) for w in self._weights.T]
        (high, of_high), (low, of_low) = (surface.mean(t, shares / steps) for t in (above, below))
        own, pull = (high - low) / steps[:, 0], beside(c.pull for c in corrections)

        def influence(noise: Array) -> Array:
            parts = []
            for j, correction in enumerate(corrections):
                corrected = own + slopes @ correction.smoother.coefficients(noise[:, None])[:, 0]
                parts += [
                    correction.influence(data, noise) + scatter(data, corrected, shares[:, [j]])
                ]
            return beside(parts)

        theta = own @ shares + surface.residual @ pull
        return _Answer(theta, pull, of_high - of_low, np.zeros_like(pull), influence)

    @cached_property
    def solution(self) -> Scored:
        """The mean slope in each segment (Chernozhukov, Newey and Singh, 2022)."""
        data, (effects, pull) = self.data, self._effects(map(self._slope, self.surfaces))
        representer = pull / data.w[:, None] * data.w.sum()
        return Scored(
            **effects.parts,
            instrument=representer / data.mean(representer**2).clip(min=1e-300),
            residual=self.surfaces[0].residual,
            lost=np.eye(pull.shape[1])[[np.ptp(self.dose.t[w > 0]) == 0 for w in self._weights.T]],
        )

    @property
    def unidentified(self) -> str | None:
        """Why the slope is not identified, if it is not."""
        share = self.data.mean(self.dose.fixed)
        if share <= SHARE:
            return None
        return (
            f"For {share:.0%} of the rows, the controls leave the dose next to no room to vary, so "
            "their slope cannot be seen. Drop them; or leave out estimand, for an average that "
            "gives them no weight; or let the outcome model guess for them, with extrapolate=True."
        )

    @property
    def notes(self) -> list[str]:
        """Any large correction, and where the slope rests on little."""
        notes, t = notes_on(self.surfaces[0].missed), self.dose.t
        if self.unidentified:
            share = self.data.mean(self.dose.fixed)
            notes.append(
                f"For {share:.0%} of the rows the dose is fixed, and the outcome model answers."
            )
        for end in self.dose.ends_apart:
            notes.append(
                f"{self.data.mean(t == end):.0%} of the rows have the dose {end:g}. Their slope is "
                "that at the nearest doses seen, which few rows show. The curve says more."
            )
        # For a normal dose, the representer is its residual over its variance.
        size = (
            self.data.mean(self.solution.instrument**2).max() ** -0.5 / len(self._shares.T) ** 0.5
        )
        if (times := size * self.data.mean(self.dose.spread)) > _WIDE:
            notes.append(
                f"The error is about {times:.0f} times what the dose's spread would allow, since "
                "rows that are alike seldom had neighbouring doses. Leave out estimand, for an "
                "average slope between the doses that they did have."
            )
        return notes

    def support(self, doses: Array) -> Support:
        """What the data have to show for each dose."""
        t, inside = self.dose.t, self._weights > 0
        shares, near, is_mass = [], [], np.isin(t, self.dose.curves.masses)
        for dose in doses:
            # The outcome may jump at a mass, so its rows speak for no other dose.
            own = inside & (~is_mass | (t == dose))[:, None]
            is_among = own[t <= dose].any(axis=0) & own[t >= dose].any(axis=0)
            shares.append(self.dose.supports(dose) @ self._shares * is_among)
            near.append(own[np.abs(t - dose) <= 2 * self.dose.step].sum(axis=0) * is_among)
        return Support(np.array(shares), np.array(near) >= _NEAR)

    def curve(self, doses: Array) -> Effects:
        """The mean outcome at each dose in each segment (Kennedy, Ma, McHugh and Small, 2017).

        The weighted residuals are smoothed by a spline, whose knots grow in number with the rows.
        """
        seen = doses.clip(self.dose.t.min(), self.dose.t.max())
        return self._effects(self._curve(seen, surface) for surface in self.surfaces)[0]

    def _curve(self, doses: Array, surface: Surface) -> _Answer:
        data, shares, t, corrections = self.data, self._shares, self.dose.t, []
        for w in self._weights.T:
            curves = Curves.of(t[w > 0], np.linspace(0.02, 0.98, round(np.count_nonzero(w) ** 0.2)))
            table, wanted = (np.column_stack([np.ones(len(v)), curves(v)]) for v in (t, doses))
            design = Design(table.__getitem__, len(t))
            corrections.append(
                _Correction(Smoother(design, w * surface.dose.weights, penalty=1e-6), wanted.T)
            )

        def by_dose(of_segments: Iterable[Array]) -> Array:
            return np.stack([*of_segments], axis=2).reshape(len(t), -1)

        values, features = zip(
            *(surface.mean(np.full(len(t), v), shares) for v in doses), strict=True
        )
        pull = by_dose(correction.pull for correction in corrections)

        def influence(noise: Array) -> Array:
            of_residuals = by_dose(c.influence(data, noise) for c in corrections)
            return of_residuals + beside(scatter(data, own, shares) for own in values)

        theta = np.ravel(np.array(values) @ shares) + surface.residual @ pull
        return _Answer(theta, pull, np.hstack(features), np.tile(shares, len(doses)), influence)


def _candidates(dose: DoseModel, t: Array) -> Array:
    """Functions among which the slope's Riesz representer is sought. The first two are free."""
    scores = dose.of_residual(t, slice(None)) / dose.spread[:, None]
    return np.column_stack([np.ones(len(t)), scores, dose.crossed(t, slice(None)), dose.summaries])


def _riesz(table: Array, slopes: Array, w: Array, groups: Indices | None) -> _Correction:
    """The mix α of the table's columns that minimises the mean of α² − 2·α′.

    Its penalty is the one with the least such loss, after Takeuchi's charge for having been fitted.
    """
    shares = w / w.sum()
    gram, wanted = (table.T * shares) @ table, shares @ slopes
    is_penalised, losses = np.arange(len(gram)) >= 2, []
    for penalty in _PENALTIES:
        inverse = np.linalg.pinv(gram + np.diag(penalty * is_penalised), hermitian=True)
        coef = inverse @ wanted
        scores = slopes - table * (table @ coef)[:, None]
        scores = (scores - shares @ scores) * shares[:, None]
        scores = scores if groups is None else cluster_sums(scores, groups)
        losses.append(
            coef @ gram @ coef - 2 * coef @ wanted + 2 * np.sum(scores.T @ scores * inverse)
        )
    design, penalty = Design(table.__getitem__, len(w)), _PENALTIES[np.argmin(losses)] * w.sum()
    return _Correction(Smoother(design, w, 2, penalty), wanted[:, None])
