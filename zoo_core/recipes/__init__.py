"""A recipe file, a preset and the user's changes -> one checked `Recipe`."""
