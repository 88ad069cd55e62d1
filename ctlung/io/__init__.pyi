from .listing import ScanSource as ScanSource
from .listing import find_scans as find_scans
from .loading import load_scan as load_scan
from .masks import load_labels as load_labels
from .masks import load_mask as load_mask
from .masks import save_mask as save_mask
from .pictures import load_picture as load_picture
