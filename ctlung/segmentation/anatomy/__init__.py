"""The normal structures that bulge into the lungs: the wall, the spine, the aorta and the hilar vessels."""
