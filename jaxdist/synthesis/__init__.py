"""Synthetic scenes, objects, cracks and augmentation."""
