"""The filter bank: one family a file, each feature with a stable name and a scale in millimetres."""
