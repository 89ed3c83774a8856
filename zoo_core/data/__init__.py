"""Data sets: reading them, fetching them, and splitting them for validation."""
