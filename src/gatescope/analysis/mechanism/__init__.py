"""How a Transformer does the task, and which trials it gets wrong."""
