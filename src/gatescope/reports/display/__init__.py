"""Results as a notebook or a terminal shows them."""
