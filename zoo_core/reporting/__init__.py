"""What people read: progress, tables and summaries."""
