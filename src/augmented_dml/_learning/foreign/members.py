"""What each member of a pool did."""

from collections.abc import Sequence

import numpy as np

from augmented_dml._core.data import Data
from augmented_dml._core.members import PoolMember
from augmented_dml._learning.foreign.both_arms import Joint
from augmented_dml._learning.foreign.crossfit import CrossFitter
from augmented_dml._learning.foreign.learners import Learner, Learners, Source, distinct
from augmented_dml._learning.foreign.stacking import Stack


def members(
    data: Data, fitter: CrossFitter, learners: Learners, losses: list[float], m: Source, g: Source
) -> list[PoolMember]:
    """Every member, given the ``losses`` of the candidates for g and the two winners."""
    everyone = distinct([*learners.treatment_pool, *learners.g])
    of_g = dict(zip(map(id, learners.g), losses, strict=True))
    fits, found = fitter.predict(*((each, data.source) for each in everyone)), []
    for member, fit in zip(everyone, fits, strict=True):
        of_t = fitter.loss(data.source, fit.values)
        won = " and ".join(role for role, best in (("m", m), ("g", g)) if _same(best, member))
        role = f"best for {won}" if won else "control"
        of_y = next((of_g[id(each)] for each in learners.g if _same(each, member)), np.nan)
        found.append(PoolMember(_label(member), float(np.sqrt(of_t)), float(np.sqrt(of_y)), role))
    return found


def stacked_members(everyone: Sequence[Source], m: Stack | None, g: Stack) -> list[PoolMember]:
    """Every member of an average effect's pool, with the baseline's outcome as g."""
    found = []
    for member in distinct([*everyone, *g.members]):
        (of_t, in_m), (of_y, in_g) = m.standing(member) if m else (np.nan, 0), g.standing(member)
        leads = {"m": m and in_m == m.shares.max(), "g": in_g == g.shares.max()}
        won = " and ".join(role for role, does in leads.items() if does)
        role = f"best for {won}" if won else "stacked" if in_m or in_g else "dropped"
        found.append(PoolMember(_label(member), of_t, of_y, role))
    return found


def _label(member: Source) -> str:
    return member.label if isinstance(member, Learner | Joint) else "given predictions"


def _same(a: Source, b: Source) -> bool:
    return a is b or (isinstance(a, Learner) and isinstance(b, Learner) and a.same_as(b))
