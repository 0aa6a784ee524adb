"""The papers' experiments. Run each as `python -m experiments.NAME`."""
