"""Questions with a known answer, asked of a draw from a real table.

The oracle knows the treatment's mean given the controls, and has a model of the outcome from all
the rows that were not drawn. Its standard error is the unit of every error and length.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from public_tables import Draw, standardised
from scipy.special import expit, softmax

EFFECT = 0.25
# Propensity scores stay between 0.1 and 0.9.
MOST_LOG_ODDS = 2.2


@dataclass(frozen=True)
class Question:
    """A table with the columns Y and T, the options of ``estimate`` or ``did``, and the answer."""

    table: pd.DataFrame
    controls: list[str]
    effect: float
    oracle_se: float
    options: dict = field(default_factory=dict)

    def asking(self, **options) -> "Question":
        return replace(self, options=self.options | options)

    def with_columns(self, **columns) -> "Question":
        return replace(self, table=self.table.assign(**columns))


def _question(draw: Draw, rng, t, scores, weights) -> Question:
    """The oracle's estimate is off by the sum of the scores, over ``weights @ t``."""
    # Partialling out shrinks towards zero, which would cancel a bias of only one sign.
    effect = rng.choice([-EFFECT, EFFECT])
    table = draw.controls.assign(Y=draw.y + effect * t, T=t)
    return Question(table, [*draw.controls], effect, np.linalg.norm(scores) / (weights @ t))


def _plain(draw: Draw, rng, t, weights) -> Question:
    return _question(draw, rng, t, weights * draw.noise, weights)


def propensity(draw: Draw):
    return expit(draw.index.clip(-MOST_LOG_ODDS, MOST_LOG_ODDS))


def dose(draw: Draw, rng) -> Question:
    v = rng.normal(size=len(draw.y))
    return _plain(draw, rng, draw.index + v, v)


def binary(draw: Draw, rng) -> Question:
    e = propensity(draw)
    t = 1.0 * rng.binomial(1, e)
    return _plain(draw, rng, t, t - e)


def randomised(draw: Draw, rng) -> Question:
    t = 1.0 * rng.binomial(1, 0.5, len(draw.y))
    return _plain(draw, rng, t, t - 0.5)


def ate(draw: Draw, rng) -> Question:
    e = propensity(draw)
    t = 1.0 * rng.binomial(1, e)
    return _plain(draw, rng, t, (t - e) / (e * (1 - e))).asking(estimand="ate")


def att(draw: Draw, rng) -> Question:
    e = propensity(draw)
    t = 1.0 * rng.binomial(1, e)
    return _plain(draw, rng, t, (t - e) / (1 - e)).asking(estimand="att")


def rough_att(draw: Draw, rng) -> Question:
    """The effect is as rough as the outcome's surface, which it follows."""
    question = att(draw, rng)
    t, surface = question.table["T"], (draw.y - draw.noise) / 2
    question = question.with_columns(Y=question.table.Y + t * surface).asking(scope="sample")
    return replace(question, effect=question.effect + surface[t == 1].mean())


def arms(draw: Draw, rng) -> Question:
    """The last of three arms, against the first."""
    e = softmax(np.outer(draw.index.clip(-MOST_LOG_ODDS, MOST_LOG_ODDS), [-0.5, 0, 0.5]), axis=1)
    arm = (rng.random((len(e), 1)) > e.cumsum(axis=1)[:, :2]).sum(axis=1)
    question = _plain(draw, rng, 1.0 * (arm == 2), (arm == 2) / e[:, 2] - (arm == 0) / e[:, 0])
    return question.with_columns(T=np.array([*"abc"])[arm]).asking(estimand="ate", baseline="a")


def weighted(draw: Draw, rng) -> Question:
    v, w = rng.normal(size=len(draw.y)), rng.lognormal(0, 0.5, len(draw.y))
    return _plain(draw, rng, draw.index + v, w * v).with_columns(W=w).asking(weights="W")


def segments(draw: Draw, rng) -> Question:
    """The rows above the median of the control with the most values."""
    numbers = draw.controls.select_dtypes("number")
    column = numbers[numbers.nunique().idxmax()]
    is_above, v = (column > column.median()).to_numpy(), rng.normal(size=len(draw.y))
    return _plain(draw, rng, draw.index + v, v * is_above).with_columns(S=is_above).asking(by="S")


def slope(draw: Draw, rng) -> Question:
    return dose(draw, rng).asking(estimand="slope")


def instrument(draw: Draw, rng) -> Question:
    """The index confounds the instrument, and the outcome's noise the treatment."""
    v, own = rng.normal(size=(2, len(draw.y)))
    t = draw.index + v + (standardised(draw.noise) + own) / 2
    return _plain(draw, rng, t, v).with_columns(Z=draw.index + v).asking(instruments="Z")


def compliers(draw: Draw, rng) -> Question:
    """Of those who are offered the treatment, those with the higher outcomes take it more often."""
    e = propensity(draw)
    z = 1.0 * rng.binomial(1, e)
    t = z * rng.binomial(1, expit(1 + standardised(draw.noise)))
    question = _plain(draw, rng, t, (z - e) / (e * (1 - e)))
    return question.with_columns(Z=z).asking(instruments="Z", estimand="late")


def clusters(draw: Draw, rng) -> Question:
    """Half of the dose's noise belongs to the table's own units."""
    units = pd.factorize(draw.units)[0]
    v = (rng.normal(size=len(units)) + rng.normal(size=units.max() + 1)[units]) / np.sqrt(2)
    question = _question(draw, rng, draw.index + v, np.bincount(units, v * draw.noise), v)
    return question.with_columns(U=units).asking(cluster="U")


def fixed_effects(draw: Draw, rng) -> Question:
    """The dose also follows its unit's mean outcome."""
    units, own = pd.factorize(draw.units)[0], rng.normal(size=len(draw.y))
    means = pd.DataFrame({"y": draw.y, "v": own}).groupby(units).transform("mean")
    v = own - means.v.to_numpy()
    t = draw.index + means.y.to_numpy() + own
    question = _question(draw, rng, t, np.bincount(units, v * draw.noise), v)
    return question.with_columns(U=units).asking(fixed_effects="U")


def change(draw: Draw, rng) -> Question:
    """For ``did``: two periods, between which the real outcome is the change."""
    question = att(draw, rng)
    table = question.table.assign(U=np.arange(len(draw.y)))
    level = draw.index + rng.normal(size=len(table))
    before = table.assign(Y=level, T=0.0, P=0)
    after = table.assign(Y=level + table.Y, P=1)
    options = {"unit": "U", "time": "P"}
    return replace(question, table=pd.concat([before, after], ignore_index=True), options=options)


QUESTIONS = {
    "a dose": dose,
    "yes or no": binary,
    "randomised": randomised,
    "ATE": ate,
    "ATT": att,
    "ATT, a rough effect": rough_att,
    "three arms": arms,
    "weights": weighted,
    "a segment": segments,
    "a slope": slope,
    "an instrument": instrument,
    "compliers": compliers,
    "clusters": clusters,
    "fixed effects": fixed_effects,
    "did": change,
}
NEED_UNITS = "clusters", "fixed effects"


def ask(kind: str, draw: Draw) -> Question:
    return QUESTIONS[kind](draw, np.random.default_rng([*draw.seed, [*QUESTIONS].index(kind) + 1]))
