"""Training: one loop for every method and every device."""
