"""The data step: from the public sources to the folder that ``CTLUNG_DATA`` names."""
