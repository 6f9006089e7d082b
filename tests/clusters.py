"""A Dask cluster on loopback."""

from contextlib import contextmanager

from distributed import Client, LocalCluster


@contextmanager
def start_cluster(worker_count, directory, **options):
    """Yield a client of `worker_count` single-threaded workers. `options` go to `LocalCluster`."""
    with (
        LocalCluster(
            n_workers=worker_count,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=directory,
            **options,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
