from .body import segment_body as segment_body
from .kapur import threshold_kapur as threshold_kapur
from .lungs import segment_lungs as segment_lungs
from .morphology import binary_closing as binary_closing
from .morphology import binary_dilation as binary_dilation
from .morphology import binary_erosion as binary_erosion
from .morphology import binary_opening as binary_opening
from .morphology import fill_holes as fill_holes
