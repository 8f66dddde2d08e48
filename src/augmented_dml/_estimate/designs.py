"""Designs that the coefficient would get wrong, and the call that gets them right."""

from itertools import combinations
from typing import Any

import numpy as np

from augmented_dml._core.data import Data
from augmented_dml._core.identification import is_binary
from augmented_dml._core.weights import in_words
from augmented_dml._core.within import TOLERATED
from augmented_dml._tables.names import names_a_time
from augmented_dml._tables.screening import check_arms
from augmented_dml._tables.selection import Columns
from augmented_dml.errors import DeclinedError, InputError


def check_panel(columns: Columns, data: Data) -> None:
    """Refuse arms or staggered adoption beside fixed effects."""
    if columns.named.fixed_effects and data.z is None:
        check_arms({name: columns.values[name] for name in columns.named.treatments})
    if data.absorbed and data.absorbed.negative_weights > TOLERATED:
        raise InputError(
            f"{in_words(data.absorbed.negative_weights)} For the effect on the treated, run "
            f"{call_of_did(columns)}. For the coefficient all the same, name estimand='weighted'."
        )


def check_dose(asked: str, data: Data, *, has_arms: bool) -> None:
    """Decline a question about a dose, where there is not just one that depends on the controls."""
    if has_arms or data.t.shape[1] > 1 or len(np.unique(data.t)) == 2:
        raise DeclinedError(
            f"{asked} needs one treatment that is an amount, with over two values. For a yes or "
            "no, or arms, use estimand='ate' and its means; among numbers, name a baseline too."
        )
    if data.z is not None or data.fixed_effects:
        raise DeclinedError(
            f"{asked} needs the dose's distribution given the controls, which neither instruments "
            "nor fixed effects give. Use the coefficient, or make a few units a control."
        )


def call_of_did(columns: Columns, **roles: Any) -> str:
    """The same question as a difference in differences, whose time may be left to fill in."""
    named = columns.named
    effects = [*sorted(named.fixed_effects[:2], key=names_a_time), ..., ...]
    roles = roles or {"unit": effects[0], "time": effects[1]}
    if "unit" in roles and len(named.fixed_effects) == 2:
        pairs = np.column_stack([columns.labels[name] for name in named.fixed_effects])
        if len(np.unique(pairs, axis=0)) < len(pairs):
            roles = {"group": effects[0], "time": effects[1]}
    given = {"outcome": named.outcome, "treatment": named.treatments[0], **roles}
    given["controls"] = [c.name for c in columns.controls if c.name not in roles.values()]
    if named.weights is not None:
        given["weights"] = named.weights
    if named.clusters and not named.wants_clusters:
        given["cluster"] = named.clusters
    words = (f"{name}={'...' if v is ... else repr(v)}" for name, v in given.items())
    return f"did(data, {', '.join(words)})"


def check_two_by_two(columns: Columns) -> None:
    """Only least squares tells a treatment from the two indicators whose product it is."""
    t = columns.values[columns.named.treatments[0]]
    if columns.named.instruments or columns.named.fixed_effects:
        return
    if not (is_binary(t) and t.any()):
        return
    # Each of the two has one value among the treated.
    sides = [
        (c.name, c.values == c.values[t.argmax()])
        for c in columns.controls
        if np.ptp(c.values[t == 1]) == 0 and len(np.unique(c.values)) == 2
    ]
    for (group, first), (time, second) in combinations(sides, 2):
        if np.array_equal(first & second, t) and min(first.sum(), second.sum()) > t.sum():
            raise InputError(
                f"The controls determine the treatment: it is {group!r} times {time!r}. That is a "
                f"difference in differences; run {call_of_did(columns, group=group, time=time)}, "
                "with the period as time."
            )
