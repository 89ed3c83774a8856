"""Named data sets: their downloads, and the layout of xlsa17.zip."""
