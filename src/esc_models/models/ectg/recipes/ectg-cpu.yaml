# For a laptop: MiniLM reads, and the generator is BART-base under LoRA.
model: ectg
backbone: facebook/bart-base
encoder: sentence-transformers/all-MiniLM-L6-v2
cause_backbone: sentence-transformers/all-MiniLM-L6-v2
max_source_length: 80
max_utterances: 3
flow_size: 256
utterance_layers: 1
concept_layers: 1
insertion_layers: 1
concept_ffn_dim: 768
insertion_embedding_size: 64
concept_hints: true
max_concepts: 4
concept_dropout: 0.5
shuffle_concepts: true
lora_rank: 16
# Both encoders stay as they are, which spares their backward passes.
lora_skipped_layers: 6
sampled_softmax: 16
dropout: 0.0
attention_dropout: 0.0
activation_dropout: 0.0
decoding:
  num_beams: 4
  early_stopping: true
  # The likeliest reply that is about as long as people's.
  length_penalty: 0.0
  min_new_tokens: 14
  max_new_tokens: 32
  no_repeat_ngram_size: 3
  phrase_bias: {sorry to: -1.2}
  fresh_openings: 2
  cautious_cheer: true
max_validation_examples: 512

num_train_epochs: 1
per_device_train_batch_size: 32
per_device_eval_batch_size: 32
# Rows of like length spare attention its padding.
train_sampling_strategy: group_by_length
learning_rate: 8.0e-4
adam_beta2: 0.98
warmup_steps: 50
logging_steps: 25
save_steps: 0.05
save_total_limit: 2
