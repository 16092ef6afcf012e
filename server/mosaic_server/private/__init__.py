"""A study under differential privacy. All that it decides follows from released values."""
