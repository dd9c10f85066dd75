# Granite 3.3 2B with LoRA. Run it from a clone, which has the corpus.
model: modern-chat
data: corpora/supportive-conversations
data_license: apache-2.0
memory_slots: 32
lora_rank: 8
memory_layer: 22
strategy_balance: 0.3
max_validation_examples: 100

num_train_epochs: 1
per_device_train_batch_size: 1
per_device_eval_batch_size: 1
learning_rate: 3.0e-4
adam_beta2: 0.98
warmup_steps: 10
logging_steps: 10
save_steps: 50
save_total_limit: 2
