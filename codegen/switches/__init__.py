"""Choosing for all the stages together, so that fewer switches come between them."""
