"""What earlier versions wrote, read into today's records. No other package knows of it."""
