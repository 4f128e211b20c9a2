from hypothesis import HealthCheck, settings

import fedids.sidecar  # noqa: F401 (turns ONNX Runtime's telemetry off before any test imports it)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")
