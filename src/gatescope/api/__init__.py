"""The `gs.*` functions, which join the other packages."""
