"""The first stage, in the form that EconML averages, caches and scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import r2_score

from augmented_dml._core.data import Array, Data, Indices, Predictions
from augmented_dml._nuisance.estimators import (
    SEARCHES,
    Estimator,
    predict_columns,
    predicts_classes,
)
from augmented_dml._nuisance.first_stage import FirstStage
from augmented_dml.econml import _host


class Nuisances(NamedTuple):
    """Arrays with a row for each observation; offsets, G(T) and G(z) are by outcome."""

    y: Array
    t: Array
    m_hat: Array
    offsets: Array
    g_of_t: Array
    pool_of_t: Array
    g_of_z: Array

    @classmethod
    def of(cls, y: Array, t: Array, by_outcome: Sequence[Predictions]) -> "Nuisances":
        """Pack each outcome's predictions."""
        offsets = np.stack([p.offset for p in by_outcome], axis=1)
        g_of_t = np.stack([p.g_of_t for p in by_outcome], axis=1)
        g_of_z = np.stack(
            [0 * p.g_of_t if p.g_of_z is None else p.g_of_z for p in by_outcome], axis=1
        )
        return cls(y, t, by_outcome[0].m_hat, offsets, g_of_t, by_outcome[0].pool_of_t, g_of_z)

    def unpack(self, outcome: int, basis: Array | None) -> tuple[Data, Predictions]:
        """One outcome's data and predictions."""
        n = len(self.y)
        data = Data(self.y.reshape(n, -1)[:, outcome], self.t, basis=basis)
        own = self.offsets[:, outcome], self.g_of_t[:, outcome]
        of_z = self.g_of_z[:, outcome]
        return data, Predictions(self.m_hat, *own, self.pool_of_t, of_z if of_z.any() else None)


@dataclass(frozen=True)
class Columns:
    """One fitted model for each column of a target."""

    estimators_: list[Estimator]

    def predict(self, X: Any) -> Array:
        """The columns side by side."""
        return predict_columns(self.estimators_, X)

    def score(self, X: Any, y: Array, sample_weight: Array | None = None) -> float:
        """R², averaged over the columns."""
        return float(r2_score(y, self.predict(X), sample_weight=sample_weight))


class _Chosen:
    """Fitted models, in the place of the host's model selector."""

    def __init__(self, models: list[Estimator], columns: Indices) -> None:
        models = [m.best_estimator_ if isinstance(m, SEARCHES) else m for m in models]
        model: Any = models[0] if len(models) == 1 else Columns(models)
        self.best_model = _host.FirstStageWrapper(model, predicts_classes(model))
        self.columns = columns

    def score(self, X: Any, W: Any, target: Any, **options: Any) -> Any:
        table = np.asarray(target, dtype=float).reshape(len(target), -1)[:, self.columns]
        return self.best_model.score(X, W, table, **options)


class FoldStage(_host.ModelNuisance):
    """One fold's fitted models, as ``models_nuisance_`` holds them."""

    def __init__(self, stages: Sequence[FirstStage], fold: int, t_columns: Indices) -> None:
        of_y = [model for stage in stages if stage.l is not None for model in stage.l.fold(fold)]
        of_t = _Chosen(stages[0].own_m.fold(fold), t_columns)
        super().__init__(_Chosen(of_y, np.arange(len(of_y))), of_t)
        self.by_outcome = [stage.fold(fold) for stage in stages]

    def predict(self, Y: Any, T: Any, X: Any = None, W: Any = None, **_: Any) -> Nuisances:
        """The nuisances of new rows."""
        x = _host.controls(X, W, len(Y))
        t = np.reshape(T, (len(Y), -1))[:, self._model_t.columns]
        return Nuisances.of(Y, t, [models.predict(x) for models in self.by_outcome])
