"""The shared libraries on this machine: where they are, which load, and which are missing."""
