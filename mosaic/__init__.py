"""MOSAIC: one clinical prediction model from many hospitals, with no row shared."""
