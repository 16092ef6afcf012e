"""One table file as ids and typed columns. A doubtful file is refused, never guessed at."""

from mosaic_client.tables.formats import SUFFIXES, table_name
from mosaic_client.tables.read import read_header, read_table
from mosaic_client.tables.table import Table

__all__ = ["SUFFIXES", "Table", "read_header", "read_table", "table_name"]
