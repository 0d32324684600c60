"""Which versions of a CUDA stack work together."""
