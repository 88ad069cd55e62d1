from .glcm import glcm_features as glcm_features
from .glcm import glcm_matrix as glcm_matrix
from .kapur_glcm import kapur_steps as kapur_steps
from .sets import GlcmSettings as GlcmSettings
from .sets import extract_features as extract_features
