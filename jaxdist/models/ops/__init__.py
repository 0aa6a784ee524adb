"""Array operations and network modules that several models share."""
