from .backbone import Backbone as Backbone
from .cache import extract_maps as extract_maps
from .head import ChannelAttention as ChannelAttention
from .head import DenseHead as DenseHead
from .tiles import nodule_tile as nodule_tile
from .tiles import to_tile as to_tile
