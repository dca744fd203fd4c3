"""Scoring of a study's posts, with a classifier or from a column of the input."""
