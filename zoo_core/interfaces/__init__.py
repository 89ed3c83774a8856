"""All that a plugin may import. `hooks`, `errors`, `progress` and `tracking` load without torch."""
