from .microsoft.block_quantized import weight_rows as weight_rows
from .plugins import load_plugin as load_plugin
from .quantize import dequantize_linear as dequantize_linear
from .registry import find_kernel as find_kernel
