"""The timing engine: a stage is lowered to tables, and rules over them are scheduled in time."""
