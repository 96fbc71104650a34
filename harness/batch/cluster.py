"""A Dask cluster as a pool. Files travel with each job, so workers share no file system."""

import functools
import tempfile
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from harness.batch.job import Limits, run_job
from harness.batch.parcel import Parcel, code_version
from harness.batch.pool import Job, Pool, device_here
from harness.errors import LadderError, Unavailable
from harness.model.device import Device
from harness.model.target import Target
from harness.system.packages import require_modules

CONNECT_SECONDS = 10


def _require_version(version: str) -> None:
    if version != code_version():
        raise Unavailable(f"it has another version of gemm-ladder: {code_version()}, and this is {version}")


def describe_worker(version: str, target: Target) -> Device:
    _require_version(version)
    return device_here(target)


def run_parcel(parcel: Parcel, target: Target, limits: Limits) -> Any:
    """Runs a job on a worker. A job's own error is returned, so anything raised is the worker's fault."""
    _require_version(parcel.version)
    with tempfile.TemporaryDirectory() as root:
        job, folder = parcel.unpacked(Path(root).resolve())
        return run_job(functools.partial(job, device_here(target)), folder, limits, threading.Event())


class Cluster(Pool):
    """The workers of a Dask scheduler. Dask runs a dead worker's jobs again, and gives each outcome once."""

    def __init__(self, target: Target, limits: Limits, address: str) -> None:
        super().__init__(target, limits, 1)
        require_modules("cluster", "distributed")
        import distributed

        try:
            distributed.comm.get_address_host(address)  # a client that fails on this takes long to close
            self._client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise Unavailable(f"no Dask scheduler answers at {address}: {error}") from None

    def __exit__(self, *_: object) -> None:
        self._client.close()

    @property
    def width(self) -> int:
        return max(sum(self._client.nthreads().values()), 1)

    def devices(self) -> dict[str, Device]:
        answers = self._client.run(describe_worker, code_version(), self.target, on_error="return")
        if not answers:
            raise Unavailable("the scheduler has no workers yet")
        for name, answer in answers.items():
            if not isinstance(answer, Device):
                cause = answer if isinstance(answer, LadderError) else f"is gemm-ladder installed there? ({answer!r})"
                raise Unavailable(f"the worker at {name} is refused: {cause}")
        return dict(sorted(answers.items()))

    def has_any(self, names: Sequence[str]) -> bool:
        """Whether one of those workers is alive."""
        return bool(self._client.nthreads().keys() & set(names))

    def submit(self, job: Job, paths: Iterable[Path], on: Sequence[str] = ()) -> "Future[Any]":
        executor = self._client.get_executor(workers=list(on) or None, pure=False)
        return executor.submit(run_parcel, Parcel.of(job, paths), self.target, self.limits)

    def outcome(self, future: "Future[Any]") -> Any:
        import distributed

        try:
            return future.result()
        except distributed.KilledWorker:
            return Unavailable("every worker that took it has died")
        except Exception as error:  # a worker that joined later is unfit, or the scheduler has gone
            raise Unavailable(f"the cluster cannot go on: {str(error) or type(error).__name__}") from None
