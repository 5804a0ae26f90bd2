"""When, and how suddenly, a run learns."""
