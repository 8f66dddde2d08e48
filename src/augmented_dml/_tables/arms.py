"""A treatment that is a choice among arms, and which of them is the baseline."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from augmented_dml._core.data import Array, Indices
from augmented_dml._core.identification import is_binary
from augmented_dml._tables.answers import plain_answer
from augmented_dml._tables.columns import Table
from augmented_dml._tables.limits import MAX_ARMS
from augmented_dml._tables.names import plain_name
from augmented_dml._tables.options import option, plain_code
from augmented_dml.errors import InputError

# The arm of the rows that have none of some dummies.
NEITHER = "none"
_CONTROL = (
    r"0|(control|ctrl|placebo|baseline|untreated|not treated|no treatment|none|hold.?out"
    r"|usual care|comparison)( group| arm| condition)?"
)


@dataclass(frozen=True)
class ArmLabels:
    """The arms in the table's own order, which no choice of a ``baseline`` among them changes.

    They may also be named by any ``codes`` that stand for them.
    """

    name: Any
    labels: tuple[Any, ...]
    baseline: int = 0
    codes: tuple[Any, ...] = ()

    @property
    def order(self) -> list[int]:
        """Their positions, with the baseline's first."""
        return [self.baseline, *(j for j in range(len(self.labels)) if j != self.baseline)]

    @property
    def in_order(self) -> list[Any]:
        """Their labels, likewise."""
        return [self.labels[j] for j in self.order]

    def position(self, label: Any) -> int:
        """That of an arm as the user names it. Case counts only where it tells two apart."""
        label = int(label) if isinstance(label, bool | np.bool_) else label
        for names, key in product((self.labels, self.codes), (plain_code, _plain)):
            if len(found := [j for j, own in enumerate(names) if key(own) == key(label)]) == 1:
                return found[0]
        raise InputError(f"{label!r} is no arm of {self.name!r}, which has {self._shown}.")

    @property
    def _shown(self) -> str:
        return ", ".join(map(repr, self.labels))

    def against(self, baseline: Any) -> "ArmLabels":
        """With the baseline that was named, or else the one that is plainly the control."""
        if baseline is not None:
            return replace(self, baseline=self.position(baseline))
        words = (plain_answer(plain_code(label)).replace("_", " ") for label in self.labels)
        plain = [j for j, word in enumerate(words) if re.fullmatch(_CONTROL, word)]
        if len(plain) != 1:
            choices = " or ".join(option("baseline", label) for label in self.labels[:2])
            raise InputError(
                f"The treatment has the arms {self._shown}. Say which the others "
                f"are compared with, such as {choices}."
            )
        return replace(self, baseline=plain[0])


def _plain(label: Any) -> str:
    return plain_name(plain_answer(plain_code(label)))


def read_arms(table: Table, name: Any, baseline: Any) -> tuple[ArmLabels, Array] | None:
    """A column's arms and each row's position among them; None if it holds amounts or a yes or no.

    Numbers are arms if they are marked as categories, or if a baseline is named.
    """
    if baseline is None and not table.has_arms(name):
        return None
    if baseline is not None and table.reading.yes and not table.has_arms(name):
        raise InputError("baseline and yes both say which arm is which. Leave out yes.")
    control = table.arms(name)
    if not 2 <= len(labels := control.levels or ()) <= MAX_ARMS:
        raise InputError(
            f"A treatment needs 2 to {MAX_ARMS} arms, and {name!r} has {len(labels):,}. If it is a "
            "dose, store it as plain numbers, and name no baseline."
        )
    return ArmLabels(name, labels, 0, table.codes(name, control)).against(baseline), control.values


def from_dummies(values: Mapping[Any, Array], baseline: Any) -> tuple[ArmLabels, Indices] | None:
    """The same from several treatments, if they are dummies that all exclude each other."""
    table = np.array([*values.values()])
    if len(table) < 2 or not is_binary(table) or table.sum(axis=0).max() > 1:
        return None
    has_rest = bool(table.sum(axis=0).min() == 0)
    arms = ArmLabels("arm", (*[NEITHER] * has_rest, *values))
    codes = (np.arange(1, len(table) + 1) @ table).astype(int) - (not has_rest)
    return arms if has_rest and baseline is None else arms.against(baseline), codes
