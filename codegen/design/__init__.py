"""Designs: a device, a workload and a schedule, as a user writes them."""
