"""The site: it reads its own files and answers queries through one gate."""
