"""Looking over sites' files before a study: `mosaic check` and `mosaic init`."""
