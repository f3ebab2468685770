"""The tuner: it proposes by estimate, prunes by lower bounds and decides by simulation."""
