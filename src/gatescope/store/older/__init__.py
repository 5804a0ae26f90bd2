"""What earlier versions wrote, read into today's records."""
