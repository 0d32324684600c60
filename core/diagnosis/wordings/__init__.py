"""What tools print, as data. docs/internals/diagnosis.md describes the format."""
