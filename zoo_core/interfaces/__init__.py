"""All that a plugin may import. `hooks`, `errors`, `files` and `progress` load without torch."""
