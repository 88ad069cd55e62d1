from .detection.detector import DEFAULT_MIN_SCORE as DEFAULT_MIN_SCORE
from .detection.detector import detect_nodules as detect_nodules
from .malignancy.scoring import explain_malignancy as explain_malignancy
from .malignancy.scoring import load_malignancy_model as load_malignancy_model
from .malignancy.scoring import malignancy_features as malignancy_features
from .malignancy.scoring import predict_malignancy as predict_malignancy
from .nodule import Nodule as Nodule
from .outline.outliner import segment_nodule as segment_nodule
