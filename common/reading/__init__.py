"""From files, folders, frames and named sets to integer arrays. `load.py` is the way in."""
