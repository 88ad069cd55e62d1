"""The grids that files store their voxels on, and how they become the even, axial grid of a scan."""
