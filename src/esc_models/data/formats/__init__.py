"""How a file is read: tables, workbooks and JSON."""
