"""What a user knows of how the arms were assigned."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from augmented_dml._core.data import Array
from augmented_dml._tables.arms import ArmLabels
from augmented_dml.errors import InputError

# Chances that were rounded, as three of 0.33 are, may miss 1 by this much.
_ROUNDING = 0.021


@dataclass(frozen=True)
class Experiment:
    """The options of ``estimate`` that describe one."""

    baseline: Any = None
    propensity: Any = None
    blocks: Any = None
    frequency: str | None = None

    def __post_init__(self) -> None:
        for chance in self._chances.values():
            if not (
                isinstance(chance, str) or (isinstance(chance, Real) and 0 < float(chance) < 1)
            ):
                raise InputError(
                    "propensity takes a chance between 0 and 1, a column's name, or a dict with "
                    f"one of those for each arm, not {chance!r:.60}."
                )
        if not isinstance(self.frequency, str | None):
            raise InputError("frequency must be the name of a column of counts.")

    @property
    def is_known(self) -> bool:
        """Whether the chances need no model."""
        return self.propensity is not None or self.blocks is not None

    @property
    def _chances(self) -> Mapping[Any, Any]:
        if isinstance(self.propensity, Mapping):
            return self.propensity
        return {} if self.propensity is None else {None: self.propensity}

    @property
    def columns(self) -> dict[str, str]:
        """Those that it names, by their roles."""
        named = {_role(arm): v for arm, v in self._chances.items() if isinstance(v, str)}
        return named | ({"frequency": self.frequency} if self.frequency else {})

    def chances(self, arms: ArmLabels, columns: Mapping[str, Array], n: int) -> Array | None:
        """Each row's stated chance of each arm, (n, arms), with the baseline's first."""
        if self.propensity is None:
            return None
        count = len(arms.labels)
        given = {arm: columns.get(_role(arm), chance) for arm, chance in self._chances.items()}
        if isinstance(self.propensity, Mapping):
            given = {arms.position(arm): chance for arm, chance in given.items()}
        elif count == 2:
            given = {arms.order[1]: given[None]}
        elif isinstance(self.propensity, Real):
            given = dict.fromkeys(range(count), self.propensity)
        lacking = [j for j in range(count) if j not in given]
        if len(lacking) > 1:
            raise InputError(
                f"propensity needs a chance for each of the {count} arms, or for all but one, as "
                f"in propensity={dict.fromkeys(arms.labels, round(1 / count, 3))!r}."
            )
        given |= dict.fromkeys(lacking, 1 - sum(given.values()))
        table = np.column_stack([np.broadcast_to(given[j], n) for j in arms.order])
        sums = table.sum(axis=1, keepdims=True)
        if abs((worst := sums.flat[np.abs(sums - 1).argmax()]) - 1) > _ROUNDING:
            raise InputError(
                f"The chances of the {count} arms add up to {worst:.3g}, "
                "and not to 1. Give propensity a dict with each arm's own."
            )
        if outside := int((table <= 0).any(axis=1).sum()):
            raise InputError(
                f"propensity leaves {outside:,} rows no chance of some arm, so they cannot be "
                "compared. Give chances between 0 and 1, not percentages, or drop those rows."
            )
        return table / sums


def _role(arm: Any) -> str:
    return "propensity" if arm is None else f"propensity of {arm}"
