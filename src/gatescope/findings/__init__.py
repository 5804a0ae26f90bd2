"""What a study finds: the analyses that it can name, their tables, and comparisons."""
