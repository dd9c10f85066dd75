"""The metrics that a table can show, by their keys in metrics.json."""

HEADINGS = {
    "perplexity": "PPL",
    "perplexity_gold_strategy": "Gold PPL",
    "perplexity_marginal": "Marginal PPL",
    "reply_mean_perplexity": "Reply PPL",
    "bleu1": "BLEU-1",
    "bleu2": "BLEU-2",
    "bleu3": "BLEU-3",
    "bleu4": "BLEU-4",
    "rouge_l": "ROUGE-L",
    "meteor": "METEOR",
    "cider": "CIDEr",
    "dist1": "Dist-1",
    "dist2": "Dist-2",
    "strategy_accuracy": "Accuracy",
    "strategy_macro_f1": "Macro-F1",
    "strategy_weighted_f1": "Weighted F1",
    "concept_precision": "Concept P",
    "concept_recall": "Concept R",
}

PERPLEXITIES = tuple(key for key in HEADINGS if "perplexity" in key)

# Of the two perplexities, a table keeps the one that all its systems can be compared by.
USUAL = (
    "perplexity",
    "perplexity_marginal",
    "bleu2",
    "rouge_l",
    "cider",
    "dist2",
    "strategy_accuracy",
    "strategy_macro_f1",
    "concept_precision",
    "concept_recall",
)
