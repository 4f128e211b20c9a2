"""`fedids scan` without a process or a file."""

from fedids.sidecar.detect.detector import Settings
from fedids.sidecar.detect.pipeline import Pipeline
from fedids.sidecar.eve.batch import Batch


def incidents(model, batches, **settings):
    """`batches` are arrays of flows."""
    return Pipeline(Settings(model, **settings)).scan(map(Batch, batches))[0]
