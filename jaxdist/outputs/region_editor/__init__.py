"""The static page on which users draw regions, lines and zones."""
