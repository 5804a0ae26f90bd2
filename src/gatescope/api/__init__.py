"""The `gs.*` functions, which join the layers below."""
