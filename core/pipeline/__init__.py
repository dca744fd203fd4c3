"""The stages in order, with resume."""
