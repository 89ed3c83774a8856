"""Many runs: sweeps, ablations and tuning, here or on Ray."""
