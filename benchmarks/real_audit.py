"""The audit's finding that both models miss the same thing, on exported predictions."""

import numpy as np
import pandas as pd
from common import by, report, share, simulate
from public_tables import drawn
from real_questions import ask, propensity
from real_tables import chosen_tables, hosts_fit

from augmented_dml import audit_predictions

FINDING = "both models miss the same thing"
OFF = 3


def fires(table: pd.DataFrame, controls: list[str], **predictions) -> bool:
    roles = {"outcome": "Y", "treatment": "T", "controls": controls, "missing": "none"}
    (effect,) = audit_predictions(table, **roles, **predictions, random_state=0).effects
    return any(check.fired and check.name == FINDING for check in effect.checks)


def run(name: str, folder: str | None, seed: int):
    """Where the outcome's model is right, the outcome is the oracle's surface plus mixed noise."""
    draw, kind = drawn(name, 8000, seed, False, folder), ("a dose", "yes or no")[seed % 2]
    question = ask(kind, draw)
    fit, table, controls = hosts_fit(question), question.table, question.controls
    m_hat, l_hat = (fit.predictions[role].ravel() for role in ("ml_m", "ml_l"))
    is_off = abs(fit.coef[0] - question.effect) >= OFF * fit.se[0]
    yield {
        "models": f"LightGBM for both, {f'{OFF} errors off or more' if is_off else 'less far off'}",
        "fires": fires(table, controls, m_hat=m_hat, l_hat=l_hat),
    }
    m = draw.index if kind == "a dose" else propensity(draw)
    yield {"models": "a right m", "fires": fires(table, controls, m_hat=m, l_hat=l_hat)}
    g, noise = draw.y - draw.noise, np.random.default_rng(seed).permutation(draw.noise)
    table = table.assign(Y=question.effect * table["T"] + g + noise)
    right = {"a right ℓ": {"l_hat": question.effect * m + g}, "a right g": {"g_hat": g}}
    for label, given in right.items():
        yield {"models": label, "fires": fires(table, controls, m_hat=m_hat, **given)}


def describe(runs: pd.DataFrame) -> pd.Series:
    return pd.Series({"fits": len(runs), "fires, %": share(runs.fires)})


if __name__ == "__main__":
    settings, names = chosen_tables(__doc__)
    runs = simulate(run, [(name, settings.cache) for name in names], 3, settings)
    report("real-audit", by(runs.sort_values("models"), ["models"], describe), settings)
