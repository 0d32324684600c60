"""Driver and device."""
