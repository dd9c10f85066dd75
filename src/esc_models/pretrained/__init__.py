"""What every model here shares as a Hugging Face model: format, loading, LoRA."""
