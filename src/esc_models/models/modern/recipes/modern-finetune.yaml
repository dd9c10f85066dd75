# A MODERN checkpoint (--backbone) goes on to learn a small corpus (--data), under LoRA.
lora_rank: 16
max_validation_examples: 400

num_train_epochs: 6
per_device_train_batch_size: 1
per_device_eval_batch_size: 1
gradient_accumulation_steps: 2
# At three times this, a dozen dialogues may wipe out what a forced strategy does.
learning_rate: 1.0e-4
adam_beta2: 0.98
warmup_steps: 0.15
logging_strategy: epoch
eval_strategy: epoch
save_strategy: epoch
save_total_limit: 2
load_best_model_at_end: true
metric_for_best_model: perplexity
