"""What the consortium's report and a site's own have in common: the page, charts and CSV."""
