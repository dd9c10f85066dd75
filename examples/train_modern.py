"""The training of the recipe modern-cpu as a plain script, to copy and change.

python examples/train_modern.py runs/modern --data ESConv.json --conceptnet assertions.csv.gz
"""

import argparse

import torch
from transformers import Seq2SeqTrainer, Seq2SeqTrainingArguments, set_seed

from esc_models import (
    DataCollatorForModern,
    MemoryCallback,
    ModernForConditionalGeneration,
    ModernProcessor,
    ReplyMetrics,
    add_lora,
    load_esconv,
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("output_dir")
parser.add_argument("--data", help="default: the official ESConv")
parser.add_argument("--conceptnet", required=True, help="ConceptNet's assertions: a file or URL")
parser.add_argument("--backbone", default="facebook/bart-base")
parser.add_argument("--max_steps", type=int, default=-1)
parser.add_argument("--bf16", action="store_true", help="faster where the hardware has it")
options = parser.parse_args()

processor = ModernProcessor.from_backbone(
    options.backbone,
    conceptnet=options.conceptnet,
    turn_causal=True,
    show_strategies=True,
    max_source_length=1024,
)
processor, data = load_esconv(options.data, processor, skip_crowd_talk=True, abrupt_openings=0.35)

set_seed(42)
model = ModernForConditionalGeneration.from_backbone(
    options.backbone,
    strategies=processor.strategies,
    turn_causal=True,
    shared_encoder=True,
    recency_bias=1.0,
    bank_steering=True,
    memory_slots=192,
    lora_skipped_layers=3,
    steering_strength=4.5,
    concept_dropout=0.5,
    strategy_dropout=0.15,
    strategy_loss_weight=0.2,
    pattern_loss_weight=0.05,
    dropout=0,
    attention_dropout=0,
    activation_dropout=0,
)
model.generation_config.update(
    repetition_penalty=1.15,
    no_repeat_ngram_size=3,
    encoder_no_repeat_ngram_size=4,
    sequence_bias=[
        [processor.tokenizer.encode(phrase, add_special_tokens=False), bias]
        for phrase, bias in ((" sorry to", -3.0), (" understand", -2.0))
    ],
)
model.generation_config.fresh_openings = 2
model.generation_config.cautious_cheer = True

args = Seq2SeqTrainingArguments(
    options.output_dir,
    num_train_epochs=2,
    max_steps=options.max_steps,
    per_device_train_batch_size=1,
    gradient_accumulation_steps=2,
    learning_rate=6e-4,
    adam_beta2=0.98,
    warmup_steps=44,
    bf16=options.bf16,
    use_cpu=not torch.accelerator.is_available(),
    eval_strategy="steps",
    eval_steps=0.2,
    save_steps=0.2,
    save_total_limit=2,
    load_best_model_at_end=True,
    metric_for_best_model="perplexity",
    greater_is_better=False,
)
trainer = Seq2SeqTrainer(
    add_lora(model, r=16),
    args,
    train_dataset=data["train"],
    eval_dataset=data["validation"].take(min(200, len(data["validation"]))),
    processing_class=processor,
    data_collator=DataCollatorForModern(processor),
    compute_metrics=ReplyMetrics(processor),
    callbacks=[MemoryCallback()],
)
trainer.train()

if trainer.is_world_process_zero():
    trainer.model.merge_and_unload().save_pretrained(options.output_dir)
    processor.save_pretrained(options.output_dir)
