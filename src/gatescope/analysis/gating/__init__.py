"""Whether a model gates: the audit, its markers, and where attention goes."""
