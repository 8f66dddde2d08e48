"""Each feature's CPU time and peak memory, beside its fastest peer's.

Every measurement has a process of its own. The peers need ``pip install pyfixest diff-diff``.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd

import augmented_dml

X = [f"x{j}" for j in range(8)]
LINEAR = {"model_y": "linear", "model_t": "linear"}
SIZES, MILLION = (3000, 100_000), 1_000_000


def draw(n: int, seed: int) -> pd.DataFrame:
    """One table with a dose, a programme, three arms, an instrument and ten periods."""
    rng = np.random.default_rng([seed, 24])
    x, (z, u, v), (unit, period) = (
        rng.normal(size=(8, n)),
        rng.normal(size=(3, n)),
        divmod(np.arange(n), 10),
    )
    bent = np.cos(x[0] + x[1]) + np.abs(x[2]) / 2 + (x[3] > 0.3) * x[4] / 2
    table = pd.DataFrame(x.T, columns=X).assign(z=z, unit=unit, time=period + 1)
    table["dose"], table["on"] = bent + z + u, 1 * (bent - 0.7 > rng.logistic(size=n))
    table["arm"], table["start"] = rng.integers(3, size=n), rng.choice([0, 0, 4, 6, 8], n)[unit]
    for j in range(5):
        level = bent + np.tanh(2 * x[j]) + table.dose / 2 + table.on * (1 + x[5]) / 2
        table[f"y{j}"] = level + table.arm / 5 + v + rng.normal(size=n)
    return table


def learner(kind: str):
    if kind == "linear":
        return import_module("sklearn.linear_model").LinearRegression()
    return getattr(import_module("lightgbm"), f"LGBM{kind}")(verbose=-1, n_jobs=1)


def ours(table, treatment="dose", **options):
    options = {"outcome": "y0", "controls": X} | options
    return augmented_dml.estimate(table, treatment=treatment, **options)


def did(table, **options):
    roles = {"outcome": "y0", "start": "start", "unit": "unit", "time": "time"}
    return augmented_dml.did(table, **roles, controls=X[:3], **options).by("event").se


def doubleml(name: str, treatment: str, kinds: list[str], table, z=None, **options):
    home = import_module("doubleml" if name.startswith("DoubleML") else "augmented_dml.doubleml")
    data = import_module("doubleml").DoubleMLData(table, "y0", treatment, X, z)
    return getattr(home, name)(data, *map(learner, kinds), **options).fit()


def econml(name: str, kind: str, table):
    home = import_module("econml.dml" if name == "LinearDML" else "augmented_dml.econml")
    model = getattr(home, name)(model_y=learner(kind), model_t=learner(kind), cv=5)
    model.fit(table.y0, table.dose, W=table[X])


def forest(table):
    from econml.dml import CausalForestDML

    models = {"model_y": learner("Regressor"), "model_t": learner("Classifier")}
    model = CausalForestDML(**models, discrete_treatment=True, n_jobs=1)
    model.fit(table.y0, table.on, X=table[X]).effect(table[X])


def policy_tree(table):
    from econml.policy import DRPolicyTree

    models = {"model_regression": learner("Regressor"), "model_propensity": learner("Classifier")}
    DRPolicyTree(**models, max_depth=2).fit(table.y0, table.on, X=table[X])


def two_way(table):
    formula = f"y0 ~ dose + {' + '.join(X)} | unit + time"
    import_module("pyfixest").feols(formula, table, vcov={"CRV1": "unit"})


def diff_diff(table):
    from diff_diff import CallawaySantAnna

    roles = {"outcome": "y0", "first_treat": "start", "unit": "unit", "time": "time"}
    model = CallawaySantAnna(control_group="not_yet_treated", base_period="universal")
    model.fit(table, **roles, covariates=X[:3], aggregate="event_study")


def did_multi(table):
    from doubleml.data import DoubleMLPanelData
    from doubleml.did import DoubleMLDIDMulti

    data = DoubleMLPanelData(table, "y0", "start", "time", "unit", X[:3])
    DoubleMLDIDMulti(data, *map(learner, MIXED), control_group="not_yet_treated").fit()


BOOSTED, MIXED, PLAIN = ["Regressor"] * 3, ["Regressor", "Classifier"], ["linear"] * 3
PEERS = {
    "DoubleMLPLR": partial(doubleml, "DoubleMLPLR", "dose", BOOSTED[:2]),
    "DoubleMLIRM": partial(doubleml, "DoubleMLIRM", "on", MIXED),
    "DoubleMLPLIV": partial(doubleml, "DoubleMLPLIV", "dose", BOOSTED, z="z"),
    "DoubleMLAPOS": partial(doubleml, "DoubleMLAPOS", "arm", MIXED, treatment_levels=[0, 1, 2]),
    "DoubleMLDIDMulti": did_multi,
    "pyfixest": two_way,
    "diff-diff": diff_diff,
    "CausalForestDML": forest,
    "DRPolicyTree": policy_tree,
    "IV-type, linear": partial(doubleml, "DoubleMLPLR", "dose", PLAIN, score="IV-type"),
    "IV-type": partial(doubleml, "DoubleMLPLR", "dose", BOOSTED, score="IV-type"),
    "LinearDML, linear": partial(econml, "LinearDML", "linear"),
    "LinearDML": partial(econml, "LinearDML", "Regressor"),
}
programme, arms = (
    partial(ours, treatment="on", estimand="ate"),
    partial(ours, treatment="arm", baseline=0),
)
# Each feature's call and peer.
FEATURES = {
    "a coefficient": (ours, "DoubleMLPLR"),
    "a programme": (programme, "DoubleMLIRM"),
    "an instrument": (partial(ours, instruments="z"), "DoubleMLPLIV"),
    "fixed effects, linear": (partial(ours, fixed_effects=["unit", "time"], **LINEAR), "pyfixest"),
    "three arms": (arms, "DoubleMLAPOS"),
    "three arms, five outcomes": (partial(arms, outcome=[f"y{j}" for j in range(5)]), None),
    "did": (did, "DoubleMLDIDMulti"),
    "did, linear": (partial(did, **LINEAR), "diff-diff"),
    "a slope and a curve": (lambda table: ours(table, estimand="slope").curve(), None),
    "each row's effect": (lambda table: programme(table).targeting().predict(), "CausalForestDML"),
    "a tree and its value": (lambda t: programme(t).targeting().policy(depth=2), "DRPolicyTree"),
    "an audit, linear": (lambda table: augmented_dml.audit(ours(table, **LINEAR)), None),
    "AugmentedPLR, linear": (
        partial(doubleml, "AugmentedPLR", "dose", PLAIN[:2]),
        "IV-type, linear",
    ),
    "AugmentedPLR": (partial(doubleml, "AugmentedPLR", "dose", BOOSTED[:2]), "IV-type"),
    "AugmentedLinearDML, linear": (
        partial(econml, "AugmentedLinearDML", "linear"),
        "LinearDML, linear",
    ),
    "AugmentedLinearDML": (partial(econml, "AugmentedLinearDML", "Regressor"), "LinearDML"),
}
AT_A_MILLION = ("a coefficient", "did, linear")
DOSE = f"--outcome y0 --treatment dose --controls {' '.join(X)}"
COMMANDS = {
    "estimate": DOSE,
    "did": "--outcome y0 --start start --unit unit --time time --controls x0 x1 x2",
    "audit": f"{DOSE} --model-y linear --model-t linear",
}
# A process inherits its parent's peak, so a small one starts it.
LAUNCHER = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1000)"""


def measure(name: str, rows: int, seed: int) -> None:
    """Print a call's CPU seconds, after a small one that loads the modules."""
    call, table = PEERS.get(name) or FEATURES[name][0], draw(rows, seed)
    warnings.simplefilter("ignore")
    call(draw(600, seed + 1))
    start = time.process_time()
    call(table)
    print(time.process_time() - start)


def spawn(*command) -> tuple[str, float, int]:
    """A process's last line of output, its CPU seconds on one thread, and its peak in MB."""
    single = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
    command = [sys.executable, "-c", LAUNCHER, *map(str, command)]
    *_, last, usage = subprocess.check_output(command, env=os.environ | single).splitlines()
    return last.decode(), float(usage.split()[0]), int(usage.split()[1])


def features(seed: int, names):
    for name in names:
        peer = FEATURES[name][1]
        for rows in (*SIZES, *[MILLION] * (name in AT_A_MILLION)):
            runs = [
                spawn(sys.executable, __file__, "one", who, rows, seed)
                for who in (name, peer)
                if who
            ]
            row = {"feature": name, "rows": f"{rows:,}", "CPU s": f"{float(runs[0][0]):.2f}"}
            row["peak MB"] = runs[0][2]
            for seconds, _, peak in runs[1:]:
                row |= {
                    "peer": peer,
                    "its CPU s": f"{float(seconds):.2f}",
                    "its peak MB": str(peak),
                }
                row["ratio"] = f"{float(runs[0][0]) / float(seconds):.2f}"
            print(*row.values(), file=sys.stderr)
            yield row


def commands(seed: int):
    program = Path(sys.executable).with_name("augmented-dml")
    with tempfile.TemporaryDirectory() as folder:
        calls = [("--help", 0, [])]
        for rows in SIZES:
            draw(rows, seed).to_csv(path := Path(folder, f"{rows}.csv"), index=False)
            calls += [(name, rows, [path, *words.split()]) for name, words in COMMANDS.items()]
        for name, rows, arguments in sorted(calls, key=lambda call: call[:2]):
            _, seconds, peak = spawn(program, name, *arguments)
            row = {"feature": f"`augmented-dml {name}`", "rows": f"{rows:,}" if rows else ""}
            yield row | {"CPU s": f"{seconds:.2f}", "peak MB": peak}


if __name__ == "__main__" and sys.argv[1:2] == ["one"]:
    measure(sys.argv[2], *map(int, sys.argv[3:]))
elif __name__ == "__main__":
    # It loads a host, which would count in every peak.
    from common import options, report

    settings = options(__doc__)
    table = [
        *features(settings.first_seed, settings.only or FEATURES),
        *commands(settings.first_seed),
    ]
    report("cost", pd.DataFrame(table).fillna(""), settings)
