"""Transformers: the paper's, ordinary ones, and some whose weights are written down."""
