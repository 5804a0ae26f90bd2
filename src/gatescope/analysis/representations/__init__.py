"""What a model holds, and where."""
