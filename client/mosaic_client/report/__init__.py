"""The site's own report. Nothing here leaves the site."""
