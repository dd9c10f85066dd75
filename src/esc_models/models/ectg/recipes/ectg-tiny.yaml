# A small random model on the bundled sample, to see everything work in about a minute.
model: ectg
backbone: tiny-random
encoder: tiny-random
data: bundled-empathetic-sample
reccon: bundled-empathetic-sample
cause_backbone: sentence-transformers/all-MiniLM-L6-v2
cause_epochs: 4
max_source_length: 96
flow_size: 32
utterance_layers: 1
concept_layers: 1
insertion_layers: 1
concept_heads: 4
concept_ffn_dim: 128
insertion_embedding_size: 64
dropout: 0.0
attention_dropout: 0.0
activation_dropout: 0.0

max_steps: 250
per_device_train_batch_size: 16
per_device_eval_batch_size: 32
learning_rate: 3.0e-3
warmup_steps: 0.1
bf16: false
logging_steps: 50
save_steps: 100
