"""Replay of the user's edits, label sheets and key phrases."""
