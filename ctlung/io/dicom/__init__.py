"""DICOM CT series: their headers, their sorting into stacks, their pixels, and a writer."""
