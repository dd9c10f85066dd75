# BART-base with LoRA and a short source, for a laptop.
max_source_length: 192
concept_length: 24
lora_rank: 16
# Attention dropout takes attention off its fused CPU kernel.
attention_dropout: 0.0
activation_dropout: 0.0
decoding: {no_repeat_ngram_size: 3}
max_validation_examples: 400

num_train_epochs: 1
per_device_train_batch_size: 8
learning_rate: 7.0e-4
warmup_steps: 0.05
# Batches are not grouped by length: short sources open a dialogue, so their strategies are alike.
logging_steps: 25
eval_strategy: steps
eval_steps: 0.2
save_steps: 0.2
save_total_limit: 2
load_best_model_at_end: true
metric_for_best_model: perplexity
