"""The tools that install packages: pip, uv, Poetry, pixi and conda. One file each."""
