"""One run: its config, the protocol, its folder and its result."""
