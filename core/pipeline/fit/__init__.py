"""Fitting, linking and matching a run."""
