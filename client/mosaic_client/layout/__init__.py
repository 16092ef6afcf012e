"""From a site's folder, however it is laid out, to its modalities and labels."""

from mosaic_client.layout.annotations import annotation_columns
from mosaic_client.layout.eligibility import rule_columns
from mosaic_client.layout.folder import is_meds, table_files
from mosaic_client.layout.site import read_site
from mosaic_client.layout.sources import SiteFiles, Source

__all__ = [
    "SiteFiles",
    "Source",
    "annotation_columns",
    "is_meds",
    "read_site",
    "rule_columns",
    "table_files",
]
