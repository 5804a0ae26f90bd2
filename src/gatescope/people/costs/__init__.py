"""The costs of gating in reference-back, in people's trials and in a model's answers."""
