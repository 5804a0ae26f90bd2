"""How well models predict people, trial by trial. `standings` is the way in."""
