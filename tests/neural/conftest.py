from tests.mosaic.conftest import cli, predict_cli, simulate_cli

__all__ = ["cli", "predict_cli", "simulate_cli"]
