# The settings of section 5.2 of the paper. It needs a GPU, or days.
emotions: SamLowe/roberta-base-go_emotions
# The paper is silent on decoding; these are BART-base's own settings.
decoding: {num_beams: 4, no_repeat_ngram_size: 3, early_stopping: true}

num_train_epochs: 15
per_device_train_batch_size: 16
per_device_eval_batch_size: 16
learning_rate: 2.0e-5
warmup_steps: 100
logging_steps: 100
eval_strategy: epoch
save_strategy: epoch
save_total_limit: 2
load_best_model_at_end: true
metric_for_best_model: perplexity
