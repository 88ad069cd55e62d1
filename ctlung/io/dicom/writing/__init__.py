"""Write DICOM objects."""
