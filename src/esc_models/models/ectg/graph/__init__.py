"""The emotion cause transition graph."""
