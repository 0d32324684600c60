"""Finding by experiment the releases that make a failure go away."""
