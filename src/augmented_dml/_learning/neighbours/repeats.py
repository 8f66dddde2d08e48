"""Rows that are one observation written twice, as after a bootstrap or a careless join."""

from dataclasses import replace

import numpy as np
import pandas as pd

from augmented_dml._core.data import Data
from augmented_dml._learning.neighbours.cells import Ranked

# Equal rows are copies if so small a share of the other rows has their outcome. Otherwise they
# could be equal by chance.
_RARE = 0.01


def with_copies_joined(data: Data, controls: list[Ranked]) -> Data:
    """The data, with each set of copies as a cluster, or as one row if it was given a frequency.

    Copies share all their noise, which would otherwise pass for a level of their controls.
    """
    if data.clusters is not None:
        return data
    outcome, repeats = pd.factorize(data.y)[0], data.repeats
    same = outcome
    for column in (*data.t.T, *(control.level for control in controls)):
        if same.max() == len(same) - 1:
            break
        same = pd.factorize(same * len(same) + pd.factorize(column)[0])[0]
    others = np.bincount(outcome, repeats)[outcome] - np.bincount(same, repeats)[same]
    is_copy = others < _RARE * repeats.sum()
    if data.counts is not None:
        return replace(data, counts=np.where(is_copy, 1.0, repeats))
    groups = pd.factorize(np.where(is_copy, same, -1 - np.arange(len(same))))[0]
    return data if groups.max() == len(groups) - 1 else replace(data, clusters=groups[:, None])
