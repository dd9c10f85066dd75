# BART-base with LoRA in the turn-causal form, for a laptop.
turn_causal: true
shared_encoder: true
max_source_length: 1024
concept_length: 8
recency_bias: 1.0
bank_steering: true
# The mean of 64 patterns is too noisy to tell Information from Suggestions.
memory_slots: 192
# At 2 a forced strategy is often ignored, and Information needs more than 4.
steering_strength: 4.5
show_strategies: true
concept_dropout: 0.5
strategy_dropout: 0.15
skip_crowd_talk: true
abrupt_openings: 0.35
# The strategy predictor shares the encoder, and its noisy labels should not lead it.
strategy_loss_weight: 0.2
pattern_loss_weight: 0.05
lora_rank: 16
# Which spares their backward passes.
lora_skipped_layers: 3
dropout: 0.0
attention_dropout: 0.0
activation_dropout: 0.0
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
max_validation_examples: 200

num_train_epochs: 2
# A row holds most of a dialogue, and rows that share a batch are padded to the longest.
per_device_train_batch_size: 1
per_device_eval_batch_size: 1
gradient_accumulation_steps: 2
# At 8e-4 the loss may leap, and takes long to recover.
learning_rate: 6.0e-4
adam_beta2: 0.98
# Steps, not a share: with the three that a short run would get, the model collapses.
warmup_steps: 44
logging_steps: 25
eval_strategy: steps
eval_steps: 0.2
save_steps: 0.2
save_total_limit: 2
load_best_model_at_end: true
metric_for_best_model: perplexity
