"""One function for each command, and the command-line parser.

Each function imports JAX and the codecs only when called, so that `--help` stays fast.
"""
