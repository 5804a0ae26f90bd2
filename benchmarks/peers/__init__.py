"""The same model as others would write it. None of them calls gatescope's forward pass."""
