"""Every path's effect, and the smallest circuit that does the task."""
