"""The journal of a job, and one writer for each output format."""
