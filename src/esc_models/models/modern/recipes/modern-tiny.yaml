# A small random model on the bundled sample, to see everything work in under a minute.
backbone: tiny-random
data: bundled-sample
conceptnet: bundled-sample
max_source_length: 96
concept_length: 16
memory_slots: 16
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
