"""Runs tarn from an Airflow task.

tarn must be on the PATH of Airflow's workers, and takes its settings from their environment: TARN_SOURCE and
TARN_LAKE, or TARN_CONFIG.
"""

import logging
import signal
import subprocess
import tempfile

from airflow.exceptions import AirflowFailException

log = logging.getLogger(__name__)

# A retry mends neither the configuration (2), nor what needs an operator (3), nor a difference (4).
FINAL_EXIT_CODES = (2, 3, 4)


def tarn(*arguments: str) -> str:
    """Returns tarn's standard output, and passes its log on to the task's. No shell sees the arguments."""
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8") as output,
        subprocess.Popen(
            ["tarn", *arguments], stdout=output, stderr=subprocess.PIPE, encoding="utf-8", errors="replace"
        ) as process,
    ):
        # Airflow signals only the task's own process when the task is cleared or marked as failed.
        previous = signal.signal(signal.SIGTERM, lambda *_: process.terminate())
        try:
            for line in process.stderr or ():
                log.info("%s", line.rstrip())
            code = process.wait()
        finally:
            signal.signal(signal.SIGTERM, previous)
            process.terminate()  # if the task has timed out
        output.seek(0)
        result = output.read()
    if code == 0:
        return result
    message = f"tarn {arguments[0]} exited with code {code}\n{result}".rstrip()
    raise AirflowFailException(message) if code in FINAL_EXIT_CODES else RuntimeError(message)
