"""The front door."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import numpy as np
import numpy.typing as npt
from google.protobuf.message import Message

from orrery import backup, embeddings, graphs, jobs, v1
from orrery.connection import Connection, tls_credentials
from orrery.credentials import given_token, stays_on_this_host
from orrery.embeddings import Ids, Lookup, Neighbours
from orrery.errors import InvalidInput
from orrery.jobs import Job, JobKind, Result
from orrery.private_server import PrivateServer
from orrery.progress import ProgressCallback, reporter
from orrery.text import StrPath

Page = TypeVar("Page", v1.ListJobsResponse, v1.ListCalibrationsResponse)


class Client:
    """Talks to the orreryd at `server`, else at $ORRERY_SERVER, else to the private one of `data_dir`. Thread-safe.

    Each kind of job is an attribute: `client.simulate(...)` runs one, and `client.simulate.submit(...)` returns a Job.

    Without `token` or `token_file`, it uses the token that a server of the same user made for that address. A given
    token goes to another host only over TLS, unless `insecure` is set.

    `tls` trusts the system's authorities; `tls_ca` trusts that file's instead. `tls_cert` and `tls_key` identify the
    client. `progress` is a callback, or True for a line on stderr. A call that loses its server is repeated for
    `reconnect_s` seconds, which never makes a second job.
    """

    def __init__(
        self,
        server: str | None = None,
        *,
        data_dir: StrPath | None = None,
        token: str | None = None,
        token_file: StrPath | None = None,
        tls: bool = False,
        tls_ca: StrPath | None = None,
        tls_cert: StrPath | None = None,
        tls_key: StrPath | None = None,
        insecure: bool = False,
        progress: ProgressCallback | bool = False,
        reconnect_s: float = 300,
    ) -> None:
        if server and data_dir is not None:
            raise InvalidInput("data_dir chooses a private server, so it cannot go with an address")
        if not server and data_dir is None:
            server = os.environ.get("ORRERY_SERVER")
        bearer = given_token(token, token_file)
        # An empty path is an error. It must not switch TLS off.
        encrypts = tls or (tls_ca, tls_cert, tls_key) != (None, None, None)
        channel = tls_credentials(tls_ca, tls_cert, tls_key) if encrypts else None
        if not server and (bearer or channel or insecure):
            raise InvalidInput("tokens and TLS are for a named server; the private one takes neither")
        if server and bearer and not (channel or insecure or stays_on_this_host(server)):
            raise InvalidInput(
                f"the token would travel to {server} in clear. Give tls_ca, or insecure=True if you trust the network"
            )
        self._connection = Connection(server or PrivateServer(data_dir), channel, bearer, reconnect_s)
        self._progress = progress

        self.simulate = self._kind(v1.SimulateRequest, v1.SimulateResult)
        self.topology = self._kind(v1.TopologyRequest, v1.TopologyResult)
        self.generate = self._kind(v1.GenerateRequest, v1.GenerateResult)
        self.plan = self._kind(v1.PlanRequest, v1.PlanResult)
        self.sweep = self._kind(v1.SweepRequest, v1.SweepResult)
        self.report = self._kind(v1.ReportRequest, v1.ReportResult)
        self.trace_summary = self._kind(v1.TraceSummaryRequest, v1.TraceSummaryResult)
        self.trace_convert = self._kind(v1.TraceConvertRequest, v1.TraceConvertResult)
        self.calibrate_link = self._kind(v1.CalibrateLinkRequest, v1.CalibrateLinkResult)
        self.calibrate_network = self._kind(v1.CalibrateNetworkRequest, v1.CalibrateNetworkResult)
        self.calibrate_step = self._kind(v1.CalibrateStepRequest, v1.CalibrateStepResult)
        self.calibrate_runs = self._kind(v1.CalibrateRunsRequest, v1.CalibrateRunsResult)
        self.validate = self._kind(v1.ValidateRequest, v1.ValidateResult)
        self.spot = self._kind(v1.SpotRequest, v1.SpotResult)
        self.spot_compare = self._kind(v1.SpotCompareRequest, v1.SpotCompareResult)
        self.spot_fit = self._kind(v1.SpotFitRequest, v1.SpotFitResult)
        self.gnn_import = self._kind(v1.GnnImportRequest, v1.GnnImportResult)
        self.gnn_infer = self._kind(v1.GnnInferRequest, v1.GnnInferResult)
        self.gnn_verify = self._kind(v1.GnnVerifyRequest, v1.GnnVerifyResult)

    def _kind(self, request: Callable[..., Message], result: type[Result]) -> JobKind[Result]:
        return JobKind(self._connection, self._progress, request, result)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Jobs go on, and so does a private server until it is idle."""
        self._connection.close()

    def status(self) -> v1.ServerStatus:
        request = v1.GetServerStatusRequest()
        return self._connection.call("ServerService/GetServerStatus", request, v1.GetServerStatusResponse).status

    def submit(self, request: Message, *, description: str = "", request_id: str = "") -> Job[Any]:
        """Submits a whole request, such as a v1.SimulateRequest. A `request_id` makes it safe to submit it again."""
        return jobs.submit(self._connection, request, description, request_id, self._progress)

    def job(self, job_id: str | int) -> Job[Any]:
        return Job(self._connection, str(job_id), self._progress)

    def jobs(self, *, kind: str = "", state: str | Iterable[str] = (), contains: str = "") -> Iterator[v1.Job]:
        """Newest first. A `state` is "queued", "running", "succeeded", "failed" or "cancelled"."""
        names = [f"JOB_STATE_{name.upper()}" for name in ([state] if isinstance(state, str) else state)]
        if not set(names) <= set(v1.JobState.keys()[1:]):
            raise InvalidInput(f"state: {state!r} is not queued, running, succeeded, failed or cancelled")
        request = v1.ListJobsRequest(kind=kind, states=names, description_contains=contains)
        for page in self._pages("JobService/ListJobs", request, v1.ListJobsResponse):
            yield from page.jobs

    def delete_jobs(self, *, older_than_s: int) -> v1.DeleteOldJobsResponse:
        """Removes the jobs that ended at least this long ago, and the uploads that only they needed."""
        request = v1.DeleteOldJobsRequest(older_than_s=older_than_s)
        return self._connection.call("JobService/DeleteOldJobs", request, v1.DeleteOldJobsResponse)

    def prune_files(self, *, unused_for_s: int | None = None) -> int:
        """Deletes the uploads that no job names, and returns their number."""
        request = v1.PruneFilesRequest(unused_for_s=unused_for_s)
        return self._connection.call("FileService/PruneFiles", request, v1.PruneFilesResponse).files

    def set_retention(self, *, retention_s: int) -> None:
        """How long the private server keeps ended jobs from now on; 0 means for ever."""
        request = v1.SetRetentionRequest(retention_s=retention_s)
        self._connection.call("ServerService/SetRetention", request, v1.SetRetentionResponse)

    def back_up(self, folder: StrPath) -> None:
        """Copies the store into a new or empty folder, while the server goes on working."""
        backup.back_up(self._connection, Path(folder).expanduser())

    def stop_server(self) -> None:
        """Returns when the private server has exited. The next call starts it again."""
        self._connection.stop_private_server()

    def calibrations(self) -> Iterator[v1.Calibration]:
        """By name."""
        request = v1.ListCalibrationsRequest()
        for page in self._pages("CalibrationService/ListCalibrations", request, v1.ListCalibrationsResponse):
            yield from page.calibrations

    def _pages(
        self, method: str, request: v1.ListJobsRequest | v1.ListCalibrationsRequest, response: type[Page]
    ) -> Iterator[Page]:
        while True:
            page = self._connection.call(method, request, response)
            yield page
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def calibration(self, name: str) -> v1.Calibration:
        request = v1.GetCalibrationRequest(name=name)
        response = self._connection.call("CalibrationService/GetCalibration", request, v1.GetCalibrationResponse)
        return response.calibration

    def import_calibrations(self, calibrations: Iterable[v1.Calibration], *, replace: bool = False) -> None:
        """Stores all of them or none."""
        request = v1.ImportCalibrationsRequest(calibrations=list(calibrations), replace=replace)
        self._connection.call("CalibrationService/ImportCalibrations", request, v1.ImportCalibrationsResponse)

    def delete_calibration(self, name: str) -> None:
        request = v1.DeleteCalibrationRequest(name=name)
        self._connection.call("CalibrationService/DeleteCalibration", request, v1.DeleteCalibrationResponse)

    def import_graph(self, name: str, data: Any = None, **fields: Any) -> v1.GnnImportResult:
        """Imports a PyG Data object. The keywords are gnn_import's, and replace what `data` has.

        Here `edges`, `features`, `labels`, `node_ids`, `edge_weights` and the values of a dict `splits` may each be an
        array, a tensor, a file, a folder of parts, or a list of Paths.
        """
        with tempfile.TemporaryDirectory(prefix="orrery-") as scratch:
            return self.gnn_import(name=name, **graphs.import_fields(data, fields, Path(scratch)))

    def embeddings(self, name: str, ids: Ids | None = None, *, version: int = 0) -> npt.NDArray[np.float32]:
        """A row for each id, or else for every node in the order of the imported features. All are of one version.

        Here and below, `version` is the set's current or previous one, and 0 means the current.
        """
        if ids is not None:
            return embeddings.look_up(self._connection, name, ids, version, allow_unknown=False).rows
        with reporter(self._progress) as report:
            return embeddings.export(self._connection, name, False, version, report)

    def look_up(self, name: str, ids: Ids, *, version: int = 0) -> Lookup:
        """Like embeddings(), but an unknown id is reported, and does not fail the others."""
        return embeddings.look_up(self._connection, name, ids, version, allow_unknown=True)

    def nearest(
        self,
        name: str,
        ids: Ids | None = None,
        *,
        vectors: Any = None,
        k: int = 10,
        metric: Literal["cosine", "dot"] = "cosine",
        include_self: bool = False,
        version: int = 0,
    ) -> Neighbours:
        """The exact top `k` for each id, or for each row of `vectors`."""
        if k < 1:
            raise InvalidInput(f"k must be at least 1, not {k}")
        request = v1.FindNearestRequest(name=name, k=k, metric=metric, include_self=include_self, version=version)
        return embeddings.nearest(self._connection, request, ids, vectors)

    def predicted_classes(self, name: str, *, version: int = 0) -> npt.NDArray[np.int64]:
        """The class of every node, in the order of the imported features."""
        with reporter(self._progress) as report:
            return embeddings.export(self._connection, name, True, version, report)

    def export_parquet(
        self, name: str, path: StrPath, *, classes: bool = False, version: int = 0
    ) -> v1.GnnEmbeddingSet:
        """Writes the columns `id` and either `embedding` or `class`."""
        request = v1.ExportEmbeddingsRequest(name=name, classes=classes, version=version, parquet=True)
        with reporter(self._progress) as report:
            return embeddings.export_parquet(self._connection, request, Path(path).expanduser(), report)

    def roll_back_embeddings(self, name: str) -> v1.GnnEmbeddingSet:
        """Brings back the previous version, and keeps the current one in its place."""
        # With the version in it, a call that is repeated does not undo itself.
        version = next((kept.version for kept in self.gnn_data().previous_sets if kept.name == name), 0)
        request = v1.RollBackEmbeddingsRequest(name=name, version=version)
        return self._connection.call("GnnService/RollBackEmbeddings", request, v1.RollBackEmbeddingsResponse).set

    def gnn_data(self) -> v1.ListGnnDataResponse:
        """The stored graphs and embedding sets."""
        return self._connection.call("GnnService/ListGnnData", v1.ListGnnDataRequest(), v1.ListGnnDataResponse)

    def delete_graph(self, name: str) -> None:
        self._connection.call("GnnService/DeleteGnnData", v1.DeleteGnnDataRequest(graph=name), v1.DeleteGnnDataResponse)

    def delete_embeddings(self, name: str) -> None:
        self._connection.call("GnnService/DeleteGnnData", v1.DeleteGnnDataRequest(set=name), v1.DeleteGnnDataResponse)
