"""Everything that runs on the firewall. It imports nothing from `fedids.training`."""

import os

# ONNX Runtime's builds report their use to Microsoft unless this is set before they are imported.
# A program on a firewall must not call home.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
