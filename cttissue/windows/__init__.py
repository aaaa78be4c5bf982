"""The display window of CT figures."""
