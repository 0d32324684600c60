"""When no cause can be named."""
