"""Extend MODERN with a gate on its memory, then train, score, save and reopen it.

python examples/gated_modern.py model_cards/modern-esconv examples/conversations.csv runs/gated
ESC_MODELS_PLUGINS=examples/gated_modern.py esc-models chat runs/gated
"""

import sys

from torch import Tensor, nn
from transformers import Seq2SeqTrainer, Seq2SeqTrainingArguments

import esc_models
from esc_models import ModernConfig, ModernForConditionalGeneration, ModernProcessor


@esc_models.register
class GatedModern(ModernForConditionalGeneration):
    """Learns how much of each of m's features the decoder gets. It starts by letting all pass."""

    def __init__(self, config: ModernConfig) -> None:
        super().__init__(config)
        self.gate = nn.Linear(config.d_model, config.d_model)
        nn.init.zeros_(self.gate.weight)
        nn.init.zeros_(self.gate.bias)

    def recall(self, context: Tensor, mask: Tensor, strategy_ids: Tensor) -> Tensor:
        m = super().recall(context, mask, strategy_ids)
        return 2 * self.gate(m).sigmoid() * m


if __name__ == "__main__":
    checkpoint, corpus, output_dir = sys.argv[1:]
    processor, data = esc_models.load_esconv(corpus, ModernProcessor.from_backbone(checkpoint))
    model = GatedModern.from_backbone(checkpoint, strategies=processor.strategies)
    trainer = Seq2SeqTrainer(
        esc_models.add_lora(model),  # which trains the gate in full
        Seq2SeqTrainingArguments(output_dir, num_train_epochs=1, per_device_train_batch_size=2),
        train_dataset=data["train"],
        processing_class=processor,
        data_collator=esc_models.DataCollatorForModern(processor),
        callbacks=[esc_models.MemoryCallback()],
    )
    trainer.train()
    trainer.save_model()
    for name, pair in {
        "in memory": (trainer.model, processor),
        "reopened": esc_models.load_pretrained(output_dir),
    }.items():
        scores = esc_models.evaluate_model(*pair, corpus, split="validation", limit=16)
        print(f"{name}: perplexity {scores['perplexity']:.3f}")
