"""The thesis's per-pixel video models: ADNN and D-DPDL."""
