"""Each score's definition."""
