"""`train --push_to_hub`. The Trainer's own upload would send pickles and unfinished weights."""

from pathlib import Path
from tempfile import TemporaryDirectory

from transformers import TrainingArguments

from esc_models.core.errors import InputError
from esc_models.serving.publishing.export import exporting
from esc_models.serving.publishing.upload import Repository


def take_over_upload(args: TrainingArguments) -> Repository | None:
    """Switch the Trainer's upload off, and give the main process the repository that it named."""
    wanted, args.push_to_hub = args.push_to_hub, False
    if not wanted or args.process_index != 0:
        return None
    name = args.hub_model_id or Path(args.output_dir).resolve().name
    return Repository.open(name, args.hub_private_repo, token=args.hub_token)


def upload_run(checkpoint: str, repository: Repository, revision: str | None) -> str:
    """Upload what `export` would, and return the commit's address."""
    try:
        with (
            TemporaryDirectory() as scratch,
            exporting(checkpoint, Path(scratch, "out"), upload=True) as draft,
        ):
            return repository.upload(draft, revision)
    except InputError as error:
        raise InputError(f"{error}; the run is saved, for `export --push_to_hub`") from error
