"""Building an extension."""
