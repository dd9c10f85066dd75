# A small random Llama on the bundled sample, to see everything work in under a minute.
model: modern-chat
backbone: tiny-random
data: bundled-sample
conceptnet: bundled-sample
max_source_length: 384
system_prompt: Listen.
memory_slots: 16
memory_width: 32

max_steps: 150
per_device_train_batch_size: 4
per_device_eval_batch_size: 4
learning_rate: 5.0e-3
warmup_steps: 0.1
bf16: false
logging_steps: 50
save_steps: 100
