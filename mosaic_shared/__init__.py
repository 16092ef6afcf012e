"""What the coordinator and the sites agree on. It imports neither."""

import os

# Flower reads these when it is imported, and would otherwise contact its makers.
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"
