"""Copies tables with several workers, and then proves the lake equal to the source.

The coordinator and the workers run at the same time, so the pool needs a slot for the coordinator and at least one
more. Any of them may fail and be retried.
"""

import logging
from datetime import timedelta

from airflow.sdk import Param, dag, get_current_context, task
from tarn_command import tarn

log = logging.getLogger(__name__)

MOST_WORKERS = 256


def share() -> str:
    return f"--share={get_current_context()['run_id']}"


def tables() -> list[str]:
    return list(get_current_context()["params"]["tables"] or ())


def workers() -> int:
    return int(get_current_context()["params"]["workers"])


@dag(
    schedule=None,
    max_active_runs=1,
    max_active_tasks=MOST_WORKERS + 1,
    default_args={"retries": 3, "retry_delay": timedelta(seconds=10)},
    params={
        "tables": Param(
            [],
            type=["array", "null"],
            items={"type": "string"},
            description="Tables to copy again, as patterns. With none, the tables that the lake lacks are copied.",
        ),
        "workers": Param(3, type="integer", minimum=1, maximum=MOST_WORKERS),
    },
    doc_md=__doc__,
)
def tarn_shared_copy() -> None:
    # Workers that took every slot before it would wait in vain.
    @task(priority_weight=1000)
    def coordinate() -> None:
        if tables():
            tarn("backfill", share(), "--", *tables())
        else:
            tarn("sync", "--once", share())

    @task
    def indexes() -> list[int]:
        return list(range(workers()))

    @task
    def work(index: int) -> None:
        tarn("worker", share(), f"--index={index}", f"--count={workers()}")

    @task
    def verify() -> None:
        log.info("%s", tarn("verify", "--", *tables()))

    [coordinate(), work.expand(index=indexes())] >> verify()


tarn_shared_copy()
