"""`cudafix tool`: the small programs that a plan's steps run. Each writes only where it is told."""
