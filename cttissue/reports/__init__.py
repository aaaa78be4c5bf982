"""What users take away: files, tables and pictures, and the functions that write them."""
