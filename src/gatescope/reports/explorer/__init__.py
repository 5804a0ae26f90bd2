"""The live explorer. Python packs models and a task's rules as data; `static` runs them."""
