"""Sentiment and stance classifiers: model cards, inference, fitting and agreement with labels."""
