"""The terms of a study: its settings, its columns and its patterns."""
