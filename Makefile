PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo:
	@echo "The first run installs packages into .venv, and downloads 5.6 GB of models from the Hugging Face Hub:"
	@echo "  ibm-granite/granite-3.3-2b-instruct      5.1 GB, which writes"
	@echo "  sentence-transformers/all-mpnet-base-v2  0.4 GB, for the guard"
	@echo "  sentence-transformers/all-MiniLM-L6-v2   0.1 GB, for emotions"
	@$(MAKE) --silent .venv/installed
	$(BIN)/esc-models converse model_cards/modern-chat examples/seekers.jsonl
	@echo "To talk with it yourself: $(BIN)/esc-models chat model_cards/modern-chat"

# Tiny models gain nothing from threads, so each core takes files of its own, the longest first.
test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses logical --maxprocesses 4 --dist loadfile --no-loadscope-reorder

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[bench,bertscore,draw,excel,meteor,serve,dev]"
	touch $@
