"""From a traceback to candidate versions that may repair it. It reads, and changes nothing."""
