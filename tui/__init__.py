"""The commands and the terminal app."""
