"""Several systems in one table, with intervals and paired tests."""
