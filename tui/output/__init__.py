"""The views that need no screen: JSON, and plain lines."""
