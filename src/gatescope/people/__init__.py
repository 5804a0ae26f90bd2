"""People's trials: `reading` gives the one `table` of them, which `costs` and `likeness` score."""
