"""Folders of photos, and their features."""
