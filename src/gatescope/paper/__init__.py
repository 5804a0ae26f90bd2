"""Traylor et al. (2024): its experiments, its claims and their verdicts, and follow-ups."""
