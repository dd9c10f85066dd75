# BART-base with LoRA in the turn-causal form, for a laptop.
turn_causal: true
shared_encoder: true
max_source_length: 1024
concept_length: 8
recency_bias: 1.0
strategy_embedding: true
# At 1 a forced strategy is often ignored, and at 3.5 the grammar breaks.
steering_strength: 2.0
show_strategies: true
concept_dropout: 0.5
strategy_dropout: 0.15
skip_crowd_talk: true
# The two classifiers share the encoder, and their noisy labels should not lead it.
strategy_loss_weight: 0.2
pattern_loss_weight: 0.05
lora_rank: 16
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
max_validation_examples: 400

# In a third epoch the validation perplexity rises again.
num_train_epochs: 2
# A row holds most of a dialogue, and rows that share a batch are padded to the longest.
per_device_train_batch_size: 1
per_device_eval_batch_size: 1
gradient_accumulation_steps: 2
learning_rate: 8.0e-4
adam_beta2: 0.98
# Steps, not a share: with the three that a short run would get, the model collapses.
warmup_steps: 44
logging_steps: 25
eval_strategy: steps
eval_steps: 0.125
save_steps: 0.125
save_total_limit: 2
load_best_model_at_end: true
metric_for_best_model: perplexity
