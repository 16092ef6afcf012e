"""Studies between real processes: reviewing terms, and the runtimes that carry messages."""
