# The turn-causal form with all its weights trained, for one GPU.
turn_causal: true
shared_encoder: true
max_source_length: 1024
concept_length: 8
recency_bias: 1.0
bank_steering: true
# The mean of 64 patterns is too noisy to tell Information from Suggestions.
memory_slots: 192
steering_strength: 4.5
show_strategies: true
concept_dropout: 0.5
strategy_dropout: 0.15
skip_crowd_talk: true
abrupt_openings: 0.35
strategy_loss_weight: 0.2
pattern_loss_weight: 0.05
strategy_balance: 0.6
decoding:
  repetition_penalty: 1.15
  no_repeat_ngram_size: 3
  # The source holds the earlier replies, so this keeps a reply from repeating them.
  encoder_no_repeat_ngram_size: 4
  # Stock openings. Not "sorry" alone: its place would go to "glad", in answer to bad news.
  phrase_bias: {sorry to: -3, understand: -2}
  fresh_openings: 2
  cautious_cheer: true

num_train_epochs: 15
per_device_train_batch_size: 8
per_device_eval_batch_size: 8
learning_rate: 5.0e-5
adam_beta2: 0.98
warmup_steps: 0.04
weight_decay: 0.01
optim: adamw_torch_fused
accelerator_config: {non_blocking: true}
# The filter reads each step's loss, so the host would wait for the device.
logging_nan_inf_filter: false
logging_steps: 100
eval_strategy: epoch
save_strategy: epoch
save_total_limit: 2
load_best_model_at_end: true
metric_for_best_model: perplexity
