"""Metrics, calibration and the rules that choose an epoch."""
