"""Processes that make calls, here or on a cluster. They get values and return values."""
