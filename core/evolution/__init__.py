"""Scores, links and chains between the topics of different slices."""
