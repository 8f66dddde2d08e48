"""CPU time and peak memory, against the hosts. Run it on an idle machine."""

import time
import timeit
import tracemalloc
import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from common import as_data, options, report
from doubleml import DoubleMLPLR
from doubleml.plm.datasets import make_plr_CCDDHNR2018
from econml.dml import LinearDML
from lightgbm import LGBMRegressor
from sklearn.linear_model import LinearRegression
from threadpoolctl import threadpool_limits

from augmented_dml import audit
from augmented_dml.datasets import Sample
from augmented_dml.doubleml import AugmentedPLR
from augmented_dml.econml import AugmentedLinearDML

OLS, BOOSTER = LinearRegression(), LGBMRegressor(verbose=-1, n_jobs=1)
DRAWS = 2


def draw(n: int, seed: int, clustered: bool = False) -> Sample:
    np.random.seed(seed)
    x, y, t = make_plr_CCDDHNR2018(n_obs=n, dim_x=20, return_type="array")
    sample = Sample(y, t, x, 0.5, m=None, g=None)
    return replace(sample, groups=np.arange(n) // 40) if clustered else sample


# Each of these builds a model, and returns the call to be measured.


def iv_type(sample, g, m):
    return DoubleMLPLR(as_data(sample), g, m, g, score="IV-type").fit


def plr(sample, g, m, **settings):
    return AugmentedPLR(as_data(sample), g, m, random_state=0, **settings).fit


def econml(kind, sample, g, m, **settings):
    model = kind(model_y=g, model_t=m, cv=5, random_state=0, **settings)
    return partial(model.fit, sample.y, sample.t, W=sample.x, groups=sample.groups)


def seconds(call, repeats: int = 1) -> float:
    """The least CPU time. A short call is repeated, since its first run pays for fresh memory."""
    return min(timeit.repeat(call, timer=time.process_time, repeat=repeats, number=1))


def megabytes(call) -> float:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def timings(seed: int):
    def row(task, against, ours, theirs):
        return {"task": task, "against": against, "ours": ours, "theirs": theirs}

    for name, n, g, m in (
        ("least squares, n = 300,000", 300_000, OLS, OLS),
        ("boosted outcome, linear treatment", 100_000, BOOSTER, OLS),
        ("one booster", 100_000, BOOSTER, BOOSTER),
    ):
        sample = draw(n, seed)
        timed = partial(seconds, repeats=3 if g is OLS else 1)
        host = timed(iv_type(sample, g, m))
        yield row(f"AugmentedPLR, {name}", "IV-type", timed(plr(sample, g, m)), host)
        pair = (timed(econml(kind, sample, g, m)) for kind in (AugmentedLinearDML, LinearDML))
        yield row(f"AugmentedLinearDML, {name}", "LinearDML", *pair)
    boosted = "IV-type, one booster"
    yield row("pool, linear learners", boosted, seconds(plr(sample, OLS, OLS, pool="auto")), host)
    fit = DoubleMLPLR(as_data(sample), BOOSTER, BOOSTER).fit()
    yield row("audit of a boosted fit", boosted, seconds(partial(audit, fit, random_state=0)), host)


def speed_table(draws: int) -> pd.DataFrame:
    runs = pd.DataFrame(row for seed in range(draws) for row in timings(seed))
    rows = []
    for (task, against), each in runs.groupby(["task", "against"], sort=False):
        ratios = each.ours / each.theirs
        rows.append(
            {
                "task": task,
                "against": against,
                "ours, s": f"{each.ours.mean():.2f}",
                "host, s": f"{each.theirs.mean():.2f}",
                "ratio": f"{ratios.mean():.2f} ± {ratios.sem():.2f}",
            }
        )
    return pd.DataFrame(rows)


def scale_table() -> pd.DataFrame:
    rows = []
    for clustered in (False, True):
        small, large = (draw(n, 0, clustered) for n in (100_000, 1_000_000))
        for name, ours, host in (
            ("AugmentedPLR", plr, iv_type),
            ("AugmentedLinearDML", partial(econml, AugmentedLinearDML), partial(econml, LinearDML)),
        ):
            times = [seconds(ours(s, OLS, OLS), repeats=3) for s in (small, large)]
            peaks = [megabytes(ours(s, OLS, OLS)) for s in (small, large)]
            # DoubleML's cluster variance takes time in rows times clusters, so it stays small.
            size = 0 if clustered and host is iv_type else 1
            against = peaks[size] / megabytes(host((small, large)[size], OLS, OLS))
            rows.append(_scale_row(name + ", clusters" * clustered, times, peaks, against))
        if not clustered:
            calls = [plr(s, OLS, OLS, pool="auto") for s in (small, large)]
            times, peaks = zip(*map(_both, calls), strict=True)
            rows.append(_scale_row("AugmentedPLR, pool", times, peaks, None))
    return pd.DataFrame(rows)


def _both(call) -> tuple[float, float]:
    """One traced run gives both figures; tracing slows it at both sizes."""
    start = time.process_time()
    peak = megabytes(call)
    return time.process_time() - start, peak


def _scale_row(name, times, peaks, against) -> dict[str, str]:
    return {
        "fit": name,
        "seconds": f"{times[0]:.2f} to {times[1]:.2f}",
        "time grows": f"{times[1] / times[0]:.1f}",
        "peak MB": f"{peaks[0]:.0f} to {peaks[1]:.0f}",
        "memory grows": f"{peaks[1] / peaks[0]:.1f}",
        "peak over host's": "" if against is None else f"{against:.2f}",
    }


if __name__ == "__main__":
    settings = options(__doc__)
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        report("speed", speed_table(max(2, round(DRAWS * settings.scale))), settings)
        report("scale", scale_table(), settings)
