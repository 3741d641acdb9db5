"""DequantizePacked: the block formats of GGUF files."""
