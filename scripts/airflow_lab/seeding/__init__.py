"""What the stand-in source publishes: synthetic months, and real files that the user brings."""
