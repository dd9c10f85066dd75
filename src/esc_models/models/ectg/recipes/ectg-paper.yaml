# The paper's sizes: BERT-base encoders, and a decoder from nothing. It needs a GPU, or days.
model: ectg
cause_backbone: SpanBERT/spanbert-base-cased
cause_context_turns: 4
cause_epochs: 3
emotions: SamLowe/roberta-base-go_emotions
# The paper is silent on these.
decoding: {num_beams: 5, no_repeat_ngram_size: 3}

num_train_epochs: 10
per_device_train_batch_size: 32
per_device_eval_batch_size: 32
# The paper's 0.001 is probably the multiplier of a Noam schedule; as a rate it ruins BERT.
learning_rate: 1.0e-4
warmup_steps: 0.05
logging_steps: 100
eval_strategy: epoch
save_strategy: epoch
save_total_limit: 2
load_best_model_at_end: true
metric_for_best_model: perplexity
