"""How a model does outside its training distribution."""
