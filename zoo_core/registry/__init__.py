"""What is installed and what can be asked for by name. Nothing here imports torch until a part is used."""
