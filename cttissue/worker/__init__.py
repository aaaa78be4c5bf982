"""The process that runs the core for Slicer. ``scans``, ``figures`` and ``batches`` hold its operations."""
