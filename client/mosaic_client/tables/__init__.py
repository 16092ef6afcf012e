"""One CSV file as ids and typed columns. A doubtful file is refused, never guessed at."""

from mosaic_client.tables.table import Table, read_table

__all__ = ["Table", "read_table"]
