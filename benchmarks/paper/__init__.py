"""The paper's experiments. `python -m benchmarks.paper` redraws its figures."""
