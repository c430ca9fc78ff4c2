"""The client of orreryd. Requests and results are the API's own messages, which `orrery.v1` holds.

with orrery.Client() as client:
    result = client.simulate(kineto=orrery.traces("traces"), virtual_world=128, fabric={"spec": "torus:4x4x8"})
"""

from orrery import v1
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
    "save_model",
    "traces",
    "v1",
]
