"""The process that runs the core for Slicer. ``scans``, ``figures``, ``batches`` and ``models`` hold its operations."""
