"""MOSAIC against other methods, on the same rows. It needs the `compare` extra."""
