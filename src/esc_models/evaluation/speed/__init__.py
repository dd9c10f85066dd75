"""Our speed beside that of stock BART, for `esc-models bench`."""
