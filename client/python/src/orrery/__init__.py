"""The client of orreryd. Requests and results are the API's own messages, which `orrery.v1` holds.

with orrery.Client() as client:
    result = client.simulate(workload="traces", virtual_world=128, phys_topo="torus:4x4x8")
"""

from orrery import results, v1
from orrery.client import Client
from orrery.embeddings import Lookup, Neighbours
from orrery.errors import (
    AccessDenied,
    AlreadyExists,
    Cancelled,
    InvalidInput,
    LimitExceeded,
    NotFound,
    OrreryError,
    OrreryWarning,
    Unavailable,
)
from orrery.inputs import array, chakra, file, traces
from orrery.jobs import Job, JobKind
from orrery.models import save_model
from orrery.progress import Progress, ProgressCallback
from orrery.results import job_of, to_pandas

results.add_methods()

__all__ = [
    "AccessDenied",
    "AlreadyExists",
    "Cancelled",
    "Client",
    "InvalidInput",
    "Job",
    "JobKind",
    "LimitExceeded",
    "Lookup",
    "Neighbours",
    "NotFound",
    "OrreryError",
    "OrreryWarning",
    "Progress",
    "ProgressCallback",
    "Unavailable",
    "array",
    "chakra",
    "file",
    "job_of",
    "save_model",
    "to_pandas",
    "traces",
    "v1",
]
