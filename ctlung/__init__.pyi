from . import evaluation as evaluation
from . import features as features
from . import io as io
from . import learning as learning
from . import nodules as nodules
from . import optimize as optimize
from . import preprocessing as preprocessing
from . import report as report
from . import segmentation as segmentation
from . import synthetic as synthetic
from .errors import InputError as InputError
from .io.loading import load_scan as load_scan
from .io.masks import load_mask as load_mask
from .io.masks import save_mask as save_mask
from .nodules.detection import detect_nodules as detect_nodules
from .nodules.malignancy import predict_malignancy as predict_malignancy
from .nodules.nodule import Nodule as Nodule
from .nodules.outline import segment_nodule as segment_nodule
from .scan import Scan as Scan
from .segmentation.lungs import segment_lungs as segment_lungs
from .workflows.analyze import analyze as analyze
from .workflows.feature_table import feature_table as feature_table
from .workflows.predict import predict as predict
from .workflows.study_deep import study_deep as study_deep
from .workflows.study_iteo import study_iteo as study_iteo
from .workflows.study_modular import study_modular as study_modular

__version__: str
