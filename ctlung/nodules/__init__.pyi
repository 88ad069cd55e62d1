from .detection import DEFAULT_MIN_SCORE as DEFAULT_MIN_SCORE
from .detection import detect_nodules as detect_nodules
from .malignancy import explain_malignancy as explain_malignancy
from .malignancy import predict_malignancy as predict_malignancy
from .nodule import Nodule as Nodule
from .outline import segment_nodule as segment_nodule
