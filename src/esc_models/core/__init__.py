"""What every model builds on: errors, files, the checkpoint format, LoRA and `ModelSpec`."""
