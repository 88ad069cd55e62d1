"""Resampling, blobs and rays: tools for any volume, which know nothing of the chest."""
