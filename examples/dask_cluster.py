"""The same fit on a Dask cluster. For a real one, give Client its scheduler's address."""

import joblib
from distributed import Client, LocalCluster
from doubleml import DoubleMLData
from sklearn.linear_model import LinearRegression

from augmented_dml.datasets import make_paper
from augmented_dml.doubleml import AugmentedPLR

if __name__ == "__main__":
    sample = make_paper(5000, random_state=0)
    data = DoubleMLData.from_arrays(sample.x, sample.y, sample.t)
    model = AugmentedPLR(data, LinearRegression(), LinearRegression(), pool="auto", random_state=0)

    # Without a dashboard, the scheduler and the workers still serve HTTP; keep that local too.
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            protocol="tcp://",
            processes=True,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address="127.0.0.1:0",
        ) as cluster,
        Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        model.fit(n_jobs_cv=-1)
    print(model.summary)
    print(model.pool_summary)
