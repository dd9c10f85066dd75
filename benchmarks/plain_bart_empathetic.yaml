# ECTG's baseline: BART-base alone, with the LoRA, optimiser and decoding of `ectg-cpu`.
# It is MODERN with every part off, whose rows hold all of a dialogue's replies and so train faster.
data: empathetic-dialogues
turn_causal: true
shared_encoder: true
use_memory: false
use_emotions: false
use_concepts: false
strategy_loss_weight: 0
pattern_loss_weight: 0
lora_rank: 16
lora_skipped_layers: 6
dropout: 0.0
attention_dropout: 0.0
activation_dropout: 0.0
decoding:
  num_beams: 4
  early_stopping: true
  length_penalty: 0.0
  # One more than ECTG's, since these replies begin with a start token.
  min_new_tokens: 15
  max_new_tokens: 33
  no_repeat_ngram_size: 3
  phrase_bias: {sorry to: -1.2}
max_validation_examples: 128

# About 61 minutes on one Zen 3 core, as long as ECTG had: 0.7 of an epoch.
max_steps: 860
per_device_train_batch_size: 16
train_sampling_strategy: group_by_length
learning_rate: 8.0e-4
adam_beta2: 0.98
warmup_steps: 50
logging_steps: 25
save_steps: 0.2
save_total_limit: 2
