"""Scans and labels: geometry, reading, writing and the body mask."""
