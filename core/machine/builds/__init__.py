"""Sources, caches and locks that bear on a build."""
