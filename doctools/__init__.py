"""Keeps the figures in the docs in step with the committed results."""
