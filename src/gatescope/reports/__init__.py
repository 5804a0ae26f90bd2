"""Figures and the HTML report, drawn from saved tables and models alone."""
