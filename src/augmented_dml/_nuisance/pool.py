"""The pool: any one learner that is right for m, or for g, is enough."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from augmented_dml._core.identification import check_treatment_model, is_binary
from augmented_dml._core.options import Method
from augmented_dml._core.problem import Array, Predictions, Problem, take
from augmented_dml._core.scores import solve
from augmented_dml._nuisance.crossfit import CrossFitter
from augmented_dml._nuisance.estimators import Estimator, seeded
from augmented_dml._nuisance.fitted import Fitted, Learner
from augmented_dml._nuisance.library import default_library
from augmented_dml._nuisance.stages import (
    PoolMember,
    Source,
    Stage,
    has_settled,
    interim,
    obtain,
    refit_until_settled,
    with_echo,
)
from augmented_dml.errors import InputError

Pool = Literal["auto"] | Sequence[Estimator] | None


def pool_learners(pool: Pool, seed: int) -> list[Learner]:
    """The learners that a ``pool`` option adds. A list may hold ``"auto"`` too."""
    if pool is None:
        return []
    entries = list(pool) if isinstance(pool, list | tuple) else [pool]
    learners: list[Learner] = []
    valid = bool(entries) and isinstance(pool, str | list | tuple)
    for position, entry in enumerate(entries):
        if isinstance(entry, str) and entry == "auto":
            learners += [Learner.of(name, seeded(e, seed)) for name, e in default_library().items()]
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


@dataclass(frozen=True)
class Contest:
    """Regressors compared as models of g.

    Attributes
    ----------
    anchor, theta : (k,)
        The θ at which all were fitted, and the θ at which they were compared.
    fits : list of Fitted
        Each one's G(Y − anchor·T).
    losses : (regressors,)
    """

    anchor: Array
    theta: Array
    fits: list[Fitted]
    losses: Array

    @property
    def winner(self) -> int:
        """The position of the regressor with the least loss."""
        return int(np.argmin(self.losses))


def hold_contest(
    problem: Problem, fitter: CrossFitter, regressors: Sequence[Learner], stage: Stage
) -> Contest:
    """Compare regressors on Y − θ̂T, where ``stage`` gives a rough first θ̂.

    Each is fitted once. A better θ̂ then comes from a regression that has all their
    predictions as controls, and each fit is moved to it along that regressor's own G(T).
    """
    anchor = interim(Method.ADML, problem, fitter, stage).theta
    fits = fitter.predict(*((g, problem.y - problem.doses @ anchor) for g in regressors))
    of_t = [fit.values for fit in fitter.predict(*((g, problem.t) for g in regressors))]
    everything = Predictions(
        stage.m.values,
        np.zeros(len(problem.y)),
        np.hstack([fit.values for fit in fits]),
        np.hstack([stage.predictions.rivals, *of_t]),
    )
    unclustered = take(replace(problem, clusters=None), fitter.rows)
    theta = solve(Method.ADML, unclustered, take(everything, fitter.rows)).theta
    target = problem.y - problem.doses @ theta
    losses = [
        fitter.loss(target, fit.values[:, 0] - problem.interact(m_hat) @ (theta - anchor))
        for fit, m_hat in zip(fits, of_t, strict=True)
    ]
    return Contest(anchor, theta, fits, np.array(losses))


def fit_pool(
    problem: Problem,
    fitter: CrossFitter,
    *,
    m: Source,
    l: Source | None,
    g: Learner | None,
    extra: Sequence[Learner],
) -> Stage:
    """ADML's first stage on a pool of the user's own learners and the ``extra`` ones.

    Every member's prediction of T becomes a control. Only the best model of g becomes the
    baseline, because free weights on the outcome's predictions over-smooth it.
    """
    members = _distinct([m, *([] if g is None else [g]), *extra])
    regressors = [s for s in members if isinstance(s, Learner) and not s.classifies]
    if not regressors:
        raise InputError("The pool has no regressor to learn g with. Add one, or use 'auto'.")
    for member in members:
        if isinstance(member, Learner) and member.classifies and not is_binary(problem.t):
            raise InputError(
                f"{member.name} is a classifier, but the treatment is not discrete. "
                "Put only regressors in the pool."
            )
    start = regressors[0] if l is None else l
    l_fit, *of_t = obtain(fitter, (start, problem.y), *((s, problem.t) for s in members))
    t_losses = [fitter.loss(problem.t, fit.values) for fit in of_t]
    best_m = int(np.argmin(t_losses))
    check_treatment_model(problem.t[fitter.rows], of_t[best_m].values[fitter.rows])
    stage = Stage(of_t[best_m], l_fit, rivals=Fitted.stack(of_t), l=None if l is None else l_fit)

    contest = hold_contest(problem, fitter, regressors, stage)
    best_g = regressors[contest.winner]
    (slopes,) = fitter.predict((best_g, problem.doses))
    stage = replace(stage, baseline=contest.fits[contest.winner], slopes=slopes)
    solution = interim(Method.ADML, problem, fitter, stage)
    if not has_settled(solution, contest.anchor):
        stage = refit_until_settled(Method.ADML, problem, fitter, best_g, stage, solution.theta)
    stage = with_echo(Method.ADML, problem, fitter, best_g, stage)

    g_losses = dict(zip(map(id, regressors), contest.losses, strict=True))
    report = [
        PoolMember(
            member.label if isinstance(member, Learner) else "given predictions",
            float(np.sqrt(t_losses[position])),
            float(np.sqrt(g_losses.get(id(member), np.nan))),
            _role(treatment=position == best_m, outcome=member is best_g),
        )
        for position, member in enumerate(members)
    ]
    return replace(stage, members=report, first_rival=of_t[0])


def pool_table(
    reports: dict[tuple[object, ...], list[PoolMember]], keys: list[str]
) -> pd.DataFrame:
    """Several pools' members in one table, with the given key columns first."""
    return pd.DataFrame(
        {**dict(zip(keys, key, strict=True)), **asdict(member)}
        for key, members in reports.items()
        for member in members
    )


def _distinct(sources: list[Source]) -> list[Source]:
    kept: list[Source] = []
    for source in sources:
        earlier = (s for s in kept if isinstance(s, Learner))
        if not (isinstance(source, Learner) and any(map(source.same_as, earlier))):
            kept.append(source)
    return kept


def _role(*, treatment: bool, outcome: bool) -> str:
    won = [name for name, wins in (("m", treatment), ("g", outcome)) if wins]
    return f"best for {' and '.join(won)}" if won else "control"
