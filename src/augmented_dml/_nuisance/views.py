"""The forms in which controls can reach a learner, from the most faithful down.

A learner gets the first form that it accepts. So one that selects columns by name or handles
categories itself gets a frame, and one that needs numbers gets indicators.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from augmented_dml._core.controls import Layout
from augmented_dml._core.data import Array
from augmented_dml._nuisance.estimators import Estimator


@dataclass(frozen=True)
class View:
    """Turns the matrix of controls into a frame or an array.

    ``on_trial`` marks a form that a learner could accept and yet misread. It may take the
    labels 1, 2 and 3 for amounts, or meet its first gap only among the test rows.
    """

    layout: Layout | None
    content: Literal["as given", "filled", "encoded"] = "encoded"
    named: bool = False
    on_trial: bool = False

    def __call__(self, x: Any) -> Any:
        layout = self.layout
        if layout is None:
            return x
        if self.content == "encoded":
            matrix, names = layout.encoded(x)
            return pd.DataFrame(matrix, columns=names) if self.named else matrix
        x, added = layout.filled(x) if self.content == "filled" else (x, [])
        frame = pd.DataFrame(x, columns=[*layout.names, *added])
        for j, labels in layout.levels.items():
            codes = np.nan_to_num(x[:, j], nan=-1).astype(int)
            frame.isetitem(j, pd.Categorical.from_codes(codes, list(labels)))
        return frame if self.named else frame.to_numpy()

    def trial(self, x: Array) -> Any:
        """The form of ``x`` with a gap in each incomplete column, and no label like a number."""
        assert self.layout is not None
        x = x.copy()
        x[0, list(self.layout.fill)] = np.nan
        levels = {
            j: tuple(f"level {label}" for label in labels) if _like_numbers(labels) else labels
            for j, labels in self.layout.levels.items()
        }
        return replace(self, layout=replace(self.layout, levels=levels))(x)

    def attach(self, model: Estimator) -> Estimator:
        """A fitted model that predicts from the matrix."""
        if self.layout is None:
            return model
        return Viewed([("view", FunctionTransformer(self)), ("learner", model)])


class Viewed(Pipeline):
    """A fitted learner behind the view in which it got its controls."""


def detach(model: Estimator) -> tuple[View, Estimator]:
    """The view and the learner of :meth:`View.attach`."""
    return (model[0].func, model[1]) if isinstance(model, Viewed) else (View(None), model)


def views(layout: Layout | None, *, numbers_only: bool) -> Iterator[View]:
    """The forms to try, in order."""
    plain = layout is None or not (layout.levels or layout.fill)
    numbers = View(None if plain else layout)
    if layout is None or numbers_only:
        yield numbers
        return
    frame, array = View(layout, "as given", named=True), View(layout, "as given")
    if plain:
        yield from (numbers, frame) if layout.from_host else (frame, numbers)
        return
    doubtful = bool(layout.fill) or any(map(_like_numbers, layout.levels.values()))
    faithful = [array, frame] if layout.from_host else [frame]
    faithful += [replace(frame, content="filled")] * bool(layout.fill)
    yield from (replace(view, on_trial=doubtful) for view in faithful)
    named = replace(numbers, named=True)
    yield from (numbers, named) if layout.from_host else (named, numbers)
    yield from faithful if doubtful else ()


def _like_numbers(labels: tuple[Any, ...]) -> bool:
    return bool(pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce").notna().all())
