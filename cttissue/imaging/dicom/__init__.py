"""DICOM as hospitals export it: sources -> headers -> acquisitions -> series -> loading."""
