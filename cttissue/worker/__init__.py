"""The process that does the work for Slicer, and its protocol."""
