"""From the MODEL argument to where the weights are, and whether they can be had."""

from dataclasses import dataclass, replace
from pathlib import Path

from foresight.errors import UserError, suggest
from foresight.io import Input, Record, hash_files, read_json, read_yaml, role_folders, shipped

TINY = "tiny"
ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
TOKENIZER_CONFIG = "tokenizer_config.json"
TEMPLATE, PROCESSOR_TEMPLATE = "chat_template.jinja", "chat_template.json"
VOCABULARIES = ("tokenizer.json", "tekken.json", "vocab.*", "*.model", "*.tiktoken")  # a tokenizer has one of these
_CHAT_FILES = (
    TOKENIZER_CONFIG, TEMPLATE, PROCESSOR_TEMPLATE, "tokenizer.json", "tokenizer.model", "vocab.json", "merges.txt",
    "special_tokens_map.json", "added_tokens.json",
)  # fmt: skip


@dataclass(frozen=True)
class Source:
    """Says where a model's files are, and by which names it goes."""

    name: str  # names the run folder
    location: str  # a Hub id or a folder
    identity: str  # what an adapter records as its base model; never a local path
    adapter: Path | None = None  # if MODEL is one: then the rest is about its base, and it stands in for `base`
    revision: str | None = None  # the commit of a Hub model, once a run has pinned it
    described: bool = False  # if so, only its shipped shape is read, which is enough to plan with


def is_adapter(checkpoint: Path) -> bool:
    """Return whether the folder is a PEFT adapter, rather than a whole model."""
    return (next(iter(role_folders(checkpoint).values()), checkpoint) / ADAPTER_CONFIG).is_file()


def weight_files(checkpoint: Path) -> list[Path]:
    """Return the safetensors files of an adapter or a whole model."""
    pattern = ADAPTER_WEIGHTS if is_adapter(checkpoint) else "model*.safetensors"
    return [file for own in role_folders(checkpoint).values() or [checkpoint] for file in sorted(own.glob(pattern))]


def refuse_roles(checkpoint: Path) -> None:
    """Raises a UserError where one set of weights is needed, and the checkpoint has one for each role."""
    if folders := role_folders(checkpoint).values():
        raise UserError(f"{checkpoint.name} has weights for each role. Give one: {' or '.join(map(str, folders))}.")


def find_source(model: str) -> Source:
    """Return the source that an alias, folder or Hub id names. `tiny` has no location until it is built."""
    aliases: dict[str, str] = read_yaml(shipped("configs/models.yaml"))
    if model.casefold() == TINY:
        return Source(TINY, "", TINY)
    for alias, hub_id in aliases.items():
        if model.casefold() in (alias.casefold(), hub_id.casefold()):
            return Source(alias, hub_id, hub_id)
    folder = Path(model).expanduser()
    if folder.is_dir():
        return _local_source(folder.resolve())
    if model.count("/") == 1 and not model.startswith((".", "/", "~")):
        return _hub_source(model)
    known = suggest(model, [TINY, *aliases])
    raise UserError(f"Unknown model {model!r}: it is no alias, folder or Hub id (owner/name). {known}")


def shipped_shapes() -> dict[str, Record]:
    """Returns the configs of the large backbones, by Hub id, as far as they decide memory and time."""
    return read_yaml(shipped("configs/shapes.yaml"))


def without_the_hub(source: Source) -> Source:
    """Returns a source to plan with on a machine that has no access to the model, if its shape is shipped."""
    return replace(source, described=source.location in shipped_shapes())


def _local_source(folder: Path) -> Source:
    if (folder / "config.json").is_file():
        return Source(folder.name, str(folder), folder.name)
    if (folder / ADAPTER_CONFIG).is_file():
        return _adapter_source(folder, folder.name)
    refuse_roles(folder)
    raise UserError(f"{folder} is not a model folder: it has no config.json.")


def _hub_source(hub_id: str) -> Source:
    from huggingface_hub import errors, hf_hub_download

    name = hub_id.split("/")[1]
    try:
        folder = Path(hf_hub_download(hub_id, ADAPTER_CONFIG)).parent
    except (errors.HfHubHTTPError, errors.HFValidationError, errors.LocalEntryNotFoundError):
        return Source(name, hub_id, hub_id)  # if it is no model either, `check_access` says why
    try:
        hf_hub_download(hub_id, ADAPTER_WEIGHTS, revision=folder.name)
    except (errors.HfHubHTTPError, errors.LocalEntryNotFoundError) as error:
        raise UserError(f"Cannot get {ADAPTER_WEIGHTS} of {hub_id}: {str(error).splitlines()[0]}") from error
    for file in _CHAT_FILES:
        optional_file(hub_id, file, revision=folder.name)
    return _adapter_source(folder, name)


def optional_file(location: str, name: str, revision: str | None = None) -> Path | None:
    """Return a file of a folder or a Hub repository, or None if it has no such file."""
    from huggingface_hub import errors, hf_hub_download

    if Path(location).is_dir():
        return Path(location, name) if Path(location, name).is_file() else None
    try:
        return Path(hf_hub_download(location, name, revision=revision))
    except errors.EntryNotFoundError:
        return None
    except errors.HfHubHTTPError as error:
        raise UserError(f"Cannot get {name} of {location}: {str(error).splitlines()[0]}") from error


def _adapter_source(folder: Path, name: str) -> Source:
    config = read_json(folder / ADAPTER_CONFIG)
    base = str(config.get("base_model_name_or_path") if isinstance(config, dict) else None)
    if (Path(base) / "config.json").is_file():
        return replace(_local_source(Path(base).resolve()), name=name, adapter=folder)
    if base.count("/") == 1:
        return Source(name, base, base, folder)
    raise UserError(
        f"{name} is an adapter for {base}, which is no Hub id and no folder here. "
        "Give its base model as MODEL, and it as --from or --checkpoint."
    )


def check_access(source: Source) -> Source:
    """Fetch a Hub model's small config file, to fail early. Returns the source pinned to that file's commit."""
    from huggingface_hub import errors, hf_hub_download

    if source.described or Path(source.location).is_dir():
        return source
    try:
        config = hf_hub_download(source.location, "config.json", revision=source.revision)
    except errors.GatedRepoError as error:
        raise UserError(
            f"{source.location} is gated. Ask for access at https://huggingface.co/{source.location}, "
            "then log in with `hf auth login` or set HF_TOKEN."
        ) from error
    except (errors.HfHubHTTPError, errors.HFValidationError, errors.LocalEntryNotFoundError) as error:
        raise UserError(
            f"Cannot get the model {source.location!r} from the Hugging Face Hub ({str(error).splitlines()[0]}). "
            "Check the name and the network; for a private model, log in with `hf auth login`."
        ) from error
    return replace(source, revision=Path(config).parent.name)


def model_inputs(source: Source, label: str = "base model") -> dict[str, Input]:
    """Return a local model's files, as a stage's inputs. A Hub model has none, since its revision is pinned."""
    folders = {"MODEL" if label == "base model" else f"{label}'s adapter": source.adapter} if source.adapter else {}
    folders |= {label: Path(source.location)} if Path(source.location).is_dir() else {}
    patterns = (*_CHAT_FILES, *VOCABULARIES, "additional_chat_templates/*")
    chats = {name: sorted({file for pattern in patterns for file in f.glob(pattern)}) for name, f in folders.items()}
    return {**folders, **{f"{name}'s tokenizer and chat template": hash_files(files) for name, files in chats.items()}}
