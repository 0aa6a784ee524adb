"""Running a model over a stream of frames."""
