"""`report.html`: an evaluation as one page, for a person to read."""
