"""Submits jobs and follows them."""

import logging
import time
import uuid
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from orrery import fields as request_fields
from orrery import inputs, keywords, results, transfer, v1
from orrery.connection import Connection
from orrery.errors import Cancelled, OrreryError, OrreryWarning, Unavailable, error_for
from orrery.progress import Progress, ProgressCallback, reporter
from orrery.text import StrPath

Result = TypeVar("Result", bound=Message, covariant=True)


class Job(Generic[Result]):
    """A job on the server. It outlives this object and this process; Client.job(id) finds it again."""

    def __init__(self, connection: Connection, job_id: str, progress: ProgressCallback | bool) -> None:
        self.id = job_id
        self._create_time: Timestamp | None = None
        self._connection = connection
        self._progress = progress
        self._plan = ""

    def __repr__(self) -> str:
        return f"<orrery.Job {self.id}>"

    def status(self) -> v1.Job:
        request = v1.GetJobRequest(id=self.id, create_time=self._create_time)
        return self._bind(self._connection.call("JobService/GetJob", request, v1.GetJobResponse).job)

    def wait(self, timeout_s: float | None = None) -> v1.Job:
        """Returns once the job has ended, in whatever state. TimeoutError and Ctrl-C leave it running."""
        return self._watch(timeout_s, self._progress)

    def result(self, timeout_s: float | None = None) -> Result:
        """Waits, then returns the result or raises the job's error."""
        return self._result(self.wait(timeout_s))

    def cancel(self) -> v1.Job:
        """Returns once the job has stopped. One that has ended stays as it is."""
        request = v1.CancelJobRequest(id=self.id, create_time=self._create_time)
        self._connection.call("JobService/CancelJob", request, v1.CancelJobResponse)
        return self._watch(None, False)

    def delete(self) -> None:
        """Removes a job that has ended, with its result and artifacts."""
        request = v1.DeleteJobRequest(id=self.id, create_time=self._create_time)
        self._connection.call("JobService/DeleteJob", request, v1.DeleteJobResponse)

    def request(self) -> Message:
        """What it was given, with files in the place of paths and fields in the place of options."""
        body: Message = self._describe().request.ListFields()[0][1]
        return body

    def artifacts(self) -> list[str]:
        """Waits, then returns the names of the files that the job wrote."""
        self._check(self.wait())
        return list(self._describe().artifacts)

    def report(self) -> str:
        """Waits, then returns the HTML page of `orrery report`."""
        self._check(self.wait())
        drawing = submit(
            self._connection, v1.ReportRequest(jobs=[v1.ReportedJob(id=self.id)]), "Python: Report", "", False
        )
        try:
            return drawing.read("report.html").decode()
        finally:
            drawing.delete()

    def _describe(self) -> v1.DescribeJobResponse:
        request = v1.DescribeJobRequest(id=self.id, create_time=self._create_time)
        return self._connection.call("JobService/DescribeJob", request, v1.DescribeJobResponse)

    def read(self, artifact: str) -> bytes:
        """Waits, then returns a file that the job wrote, such as "timeline.json"."""
        self._check(ended := self.wait())
        return transfer.read_artifact(self._connection, ended, artifact)

    def download(self, folder: StrPath, *artifacts: str) -> list[Path]:
        """Waits, then writes these artifacts, or all, below `folder`. Returns their paths."""
        self._check(ended := self.wait())
        written = transfer.download_artifacts(self._connection, ended, artifacts, Path(folder).expanduser())
        if not artifacts:
            inputs.remove_stale_ranks(written)
        return written

    def _bind(self, job: v1.Job) -> v1.Job:
        """From now on this object means that job alone, though a new or restored store gives out its id again."""
        self._create_time = Timestamp(seconds=job.create_time.seconds, nanos=job.create_time.nanos)
        return job

    def _watch(self, timeout_s: float | None, progress: ProgressCallback | bool) -> v1.Job:
        deadline = None if timeout_s is None else time.monotonic() + timeout_s

        def attempt() -> v1.Job:
            left_s = None if deadline is None else deadline - time.monotonic()
            request = v1.WatchJobRequest(id=self.id, create_time=self._create_time)
            with self._connection.stream("JobService/WatchJob", request, v1.WatchJobResponse, left_s) as changes:
                for change in changes:
                    job = self._bind(change.job)
                    if job.plan and job.plan != self._plan:
                        self._plan = job.plan
                        logging.getLogger("orrery").warning("note: plan: %s", job.plan)
                    if job.state == v1.JOB_STATE_QUEUED:
                        report(Progress("queued", 0, self.id))
                    elif job.state == v1.JOB_STATE_RUNNING:
                        report(Progress(job.stage or "running", job.fraction, self.id))
            return job

        with reporter(progress) as report:
            try:
                return self._connection.repeat(attempt, deadline)
            except Unavailable as error:
                raise Unavailable(f"{error}. The job is kept: client.job({self.id!r})") from None
            except TimeoutError:
                if deadline is None:
                    raise
                raise TimeoutError(f"job {self.id} has not ended after {timeout_s} s, and goes on") from None

    def _check(self, ended: v1.Job) -> None:
        if ended.state == v1.JOB_STATE_CANCELLED:
            raise Cancelled(f"job {self.id} was cancelled")
        if ended.state != v1.JOB_STATE_SUCCEEDED:
            raise error_for(ended.error.code, ended.error.message)

    def _result(self, ended: v1.Job) -> Result:
        def attempt() -> bytes:
            request = v1.StreamJobResultRequest(id=self.id, create_time=self._create_time)
            with self._connection.stream("JobService/StreamJobResult", request, v1.StreamJobResultResponse) as pieces:
                return b"".join(piece.data for piece in pieces)

        self._check(ended)
        fields = v1.JobResult.FromString(self._connection.repeat(attempt)).ListFields()
        if not fields:
            raise OrreryError(f"this version of the package cannot read a job of kind {ended.kind}")
        result: Result = fields[0][1]
        for text in getattr(result, "warnings", ()):
            warnings.warn(text, OrreryWarning, stacklevel=3)
        results.remember(result, self)
        return result


def submit(
    connection: Connection,
    request: Message,
    description: str,
    request_id: str,
    progress: ProgressCallback | bool,
    options: Iterable[str] = (),
) -> Job[Any]:
    """`request` is left as it is."""
    kinds = {field.message_type: field.name for field in v1.JobRequest.DESCRIPTOR.oneofs[0].fields}
    if request.DESCRIPTOR not in kinds:
        raise TypeError(f"{type(request).__name__} is not the request of a job")
    call = v1.SubmitJobRequest(description=description, request_id=request_id or uuid.uuid4().hex)
    body = getattr(call.request, kinds[request.DESCRIPTOR])
    body.SetInParent()
    body.MergeFrom(request)
    call.request.options.extend(options)
    with reporter(progress) as report:
        transfer.send_files(connection, call.request, report)

    def send() -> Job[Any]:
        accepted = connection.call("JobService/SubmitJob", call, v1.SubmitJobResponse)
        job: Job[Any] = Job(connection, accepted.job.id, progress)
        job._bind(accepted.job)
        for note in accepted.notes:
            logging.getLogger("orrery").warning("note: %s", note)
        return job

    try:
        return send()
    except KeyboardInterrupt:
        # A job may exist whose id nobody knows. The same request id finds it.
        if not request_id:
            with suppress(OrreryError):
                send().cancel()
        raise


class JobKind(Generic[Result]):
    """One kind of job. Its keywords are the fields of its request, or the CLI's options with underscores."""

    def __init__(
        self,
        connection: Connection,
        progress: ProgressCallback | bool,
        request: Callable[..., Message],
        result: type[Result],
    ) -> None:
        self._connection = connection
        self._progress = progress
        self._request = request
        self._description = f"Python: {result.__name__.removesuffix('Result')}"
        self._descriptor = cast(Message, request).DESCRIPTOR
        self.__doc__ = f"Takes the fields of v1.{self._descriptor.name}: {request_fields.names_of(self._descriptor)}."

    def submit(self, **given: Any) -> Job[Result]:
        """Returns as soon as the job is on the server's disk."""
        fields, options = keywords.split(self._descriptor, given)
        request_fields.check(self._descriptor, fields)
        return submit(self._connection, self._request(**fields), self._description, "", self._progress, options)

    def __call__(self, **given: Any) -> Result:
        """Runs the job to its end. Ctrl-C, or an exception from the progress callback, cancels it."""
        job = self.submit(**given)
        try:
            ended = job.wait()
        except Unavailable:
            raise
        except BaseException:
            with suppress(OrreryError):
                job.cancel()
            raise
        return job._result(ended)
