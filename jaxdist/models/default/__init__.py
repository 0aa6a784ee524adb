"""The default video model: background state, features and network."""
