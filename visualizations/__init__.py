"""Pictures of a run and of a sweep. The names in `__all__` are public."""

from typing import TYPE_CHECKING

from aiesim.lazy import lazy_getattr

if TYPE_CHECKING:
    from visualizations.output import write_views
    from visualizations.plots.memory import plot_memory
    from visualizations.plots.roofline import plot_roofline
    from visualizations.plots.stalls import plot_stalls
    from visualizations.plots.sweep import plot_effects, plot_pareto
    from visualizations.plots.timeline import plot_timeline
    from visualizations.plots.traffic import plot_traffic
else:
    __getattr__ = lazy_getattr(
        __name__,
        {
            "plot_effects": "visualizations.plots.sweep",
            "plot_memory": "visualizations.plots.memory",
            "plot_pareto": "visualizations.plots.sweep",
            "plot_roofline": "visualizations.plots.roofline",
            "plot_stalls": "visualizations.plots.stalls",
            "plot_timeline": "visualizations.plots.timeline",
            "plot_traffic": "visualizations.plots.traffic",
            "write_views": "visualizations.output",
        },
    )

__all__ = [
    "plot_effects",
    "plot_memory",
    "plot_pareto",
    "plot_roofline",
    "plot_stalls",
    "plot_timeline",
    "plot_traffic",
    "write_views",
]


def __dir__() -> list[str]:
    return __all__
