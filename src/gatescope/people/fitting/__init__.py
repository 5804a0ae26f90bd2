"""Models fitted to people's responses and times. `fitted` is the way in."""
