"""Other tools on the demo's product. They model other hardware, so only run times compare."""
