"""CPU time and peak memory, against the hosts. Run it on an idle machine."""

import resource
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


def clocks(call, repeats: int) -> np.ndarray:
    """The least CPU time in all, and the least outside the kernel."""
    spans = []
    for _ in range(repeats):
        before = np.array(resource.getrusage(resource.RUSAGE_SELF)[:2])
        call()
        user, kernel = np.array(resource.getrusage(resource.RUSAGE_SELF)[:2]) - before
        spans.append((user + kernel, user))
    return np.min(spans, axis=0)


def scale_row(name: str, ours, host, samples, repeats: int = 2) -> dict[str, str]:
    small, large = (clocks(ours(sample), repeats) for sample in samples)
    peaks = [megabytes(ours(sample)) for sample in samples]
    # DoubleML's cluster variance takes time in rows times clusters, so hosts run at the small size.
    against = "" if host is None else f"{peaks[0] / megabytes(host(samples[0], OLS, OLS)):.2f}"
    return {
        "fit": name,
        "seconds": f"{small[0]:.2f} to {large[0]:.2f}",
        "time grows": f"{large[0] / small[0]:.1f}",
        "user time grows": f"{large[1] / small[1]:.1f}",
        "peak MB": f"{peaks[0]:.0f} to {peaks[1]:.0f}",
        "memory grows": f"{peaks[1] / peaks[0]:.1f}",
        "peak over host's": against,
    }


def scale_table() -> pd.DataFrame:
    rows = []
    for clustered in (True, False):
        samples = [draw(n, 0, clustered) for n in (100_000, 1_000_000)]
        for name, ours, host in (
            ("AugmentedPLR", plr, iv_type),
            ("AugmentedLinearDML", partial(econml, AugmentedLinearDML), partial(econml, LinearDML)),
        ):
            label = name + ", clusters" * clustered
            rows.append(scale_row(label, partial(ours, g=OLS, m=OLS), host, samples))
    pooled = partial(plr, g=OLS, m=OLS, pool="auto")
    return pd.DataFrame([*rows, scale_row("AugmentedPLR, pool", pooled, None, samples, repeats=1)])


if __name__ == "__main__":
    settings = options(__doc__)
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        draws = max(2, round(DRAWS * settings.scale))
        tables = {"speed": partial(speed_table, draws), "scale": scale_table}
        for name in settings.only or tables:
            report(name, tables[name](), settings)
