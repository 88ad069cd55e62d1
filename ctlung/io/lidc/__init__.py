"""The annotations of LIDC-IDRI's readers."""
