"""The fitted model, and its form on disk."""
