"""Six tissues in a whole scan."""
