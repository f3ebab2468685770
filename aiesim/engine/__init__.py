"""The timing engine: a stage is lowered to tables, and rules over them are scheduled in time."""

from typing import Literal

Engine = Literal["compiled", "simpy"]
SCHEDULERS = {"compiled": "aiesim.engine.compiled", "simpy": "aiesim.engine.reference"}
