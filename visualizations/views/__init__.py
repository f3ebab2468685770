"""What to show of a Report, worked out once for the terminal, the plots and the page."""
