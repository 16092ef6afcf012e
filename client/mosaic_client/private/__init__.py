"""A site under differential privacy: its clipped sums, and its budget."""
