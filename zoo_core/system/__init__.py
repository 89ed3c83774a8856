"""Files, memory and threads. Nothing here knows of zero-shot learning."""
