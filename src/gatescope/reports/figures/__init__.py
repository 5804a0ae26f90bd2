"""Each figure is a function from tables to a matplotlib Figure."""
