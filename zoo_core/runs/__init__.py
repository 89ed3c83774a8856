"""One run: its config, the protocol, its folder and its result."""

MANIFEST = "sweep.json"  # beside the runs of a sweep
