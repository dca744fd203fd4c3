"""Normalisation, tokenisation, stop words and Chinese word segmentation."""
