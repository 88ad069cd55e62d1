from .chest import SAMPLE_NODULES as SAMPLE_NODULES
from .chest import Chest as Chest
from .chest import SyntheticNodule as SyntheticNodule
from .chest import make_chest as make_chest
from .sample import sample_path as sample_path
