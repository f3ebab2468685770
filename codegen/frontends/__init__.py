"""Front ends: files that people already have, as designs."""
