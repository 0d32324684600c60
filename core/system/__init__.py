"""The operating system, with no CUDA in it: processes, terminals, files and redaction."""
