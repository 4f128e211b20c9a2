import io
import logging

import pytest
from hypothesis import HealthCheck, settings

import fedids.sidecar  # noqa: F401 (turns ONNX Runtime's telemetry off before any test imports it)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture
def messages():
    """What fedids logs in this process, as a function that gives the text so far."""
    stream, logger = io.StringIO(), logging.getLogger("fedids")
    handler = logging.StreamHandler(stream)
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    yield stream.getvalue
    logger.removeHandler(handler)
