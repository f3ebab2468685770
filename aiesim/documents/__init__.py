"""Files that people type: reading YAML, saying where a mistake is, and writing safely."""
