"""The `cag-serve` command. Each subcommand imports what it needs, so that --help is instant."""

import io
import random
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from cag_serve.commands.options import StandIn
from cag_serve.commands.outputs import make_way_for
from cag_serve.core import extras
from cag_serve.core.errors import StartError
from cag_serve.core.progress import show_progress

if TYPE_CHECKING:
    from cag_serve.settings import Settings


class Commands(typer.Typer):
    """Shows progress, and ends a failure with its cause instead of a traceback."""

    def __init__(self, **options: Any) -> None:
        super().__init__(
            add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None, **options
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        show_progress()
        if isinstance(sys.stdout, io.TextIOWrapper):  # an ASCII terminal must not end a run
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().__call__(*args, **kwargs)
        except StartError as error:
            sys.exit(f"error: {error}")


app = Commands(no_args_is_help=True)

Config = Annotated[Path | None, Option(help="A Serve config, such as configs/cag.yaml.")]
Log = Annotated[Path, Argument(help="Questions as JSON Lines, CSV, XLSX or plain lines.")]
Column = Annotated[str | None, Option(help="The column or field that holds the questions.")]
AnswerColumn = Annotated[str | None, Option(help="The one that holds the answers.")]
Url = Annotated[str, Option(envvar="CAG_URL", help="The running server.")]
Key = Annotated[
    str | None, Option(envvar="CAG_API_KEY", help="An API key, if the server has keys.")
]
DataDir = Annotated[Path | None, Option(help="Where the cache is kept.  [default: .cag]")]
DatabaseUrl = Annotated[str | None, Option(help="A PostgreSQL store, in place of --data-dir.")]
Docs = Annotated[
    list[str] | None,
    Option(help="A folder, file, site, sitemap or s3:// prefix to answer from; repeatable."),
]
Model = Annotated[str | None, Option(help="The model to load, or to ask for upstream.")]
BaseUrl = Annotated[str | None, Option(help="An OpenAI-compatible server to generate with.")]
KeyVariable = Annotated[str | None, Option(help="The variable that holds its key.")]
System = Annotated[str | None, Option(help="The system prompt that your clients send.")]
LOCAL = "http://127.0.0.1:8000"


def _args(config: Path | None) -> dict[str, Any]:
    from cag_serve.settings import read_config

    return read_config(config)["applications"][0].get("args") or {} if config else {}


def settings_from(config: Path | None, **cache: Any) -> "Settings":
    from cag_serve.settings import Settings

    args = _args(config)
    return Settings.from_args(args | {"cache": args.get("cache", {}) | cache})


def _override(section: dict[str, Any], **options: Any) -> dict[str, Any]:
    section.update({name: value for name, value in options.items() if value})
    return section


def _database(config: Path | None, data_dir: Path | None, database_url: str | None) -> str:
    """An option goes before the config, of which nothing else is read."""
    from cag_serve.settings import Settings

    given = {"data_dir": data_dir, "database_url": database_url}
    args = given if any(given.values()) else _args(config)
    return Settings.from_args({name: args[name] for name in given if args.get(name)}).database


@app.command()
def run(
    docs: Docs = None,
    config: Config = None,
    model: Model = None,
    base_url: BaseUrl = None,
    api_key_env: KeyVariable = None,
    shadow: Annotated[
        bool, Option("--shadow", help="Always generate; record what would have hit.")
    ] = False,
    data_dir: DataDir = None,
    host: str | None = None,
    port: int | None = None,
) -> None:
    """Start the server."""
    from cag_serve.commands.run import config_for, run
    from cag_serve.settings import read_config

    serving = read_config(config) if config else config_for({"knowledge": {"sources": []}})
    args = serving["applications"][0].setdefault("args", {})
    _override(args, data_dir=data_dir and str(data_dir))
    _override(args.setdefault("knowledge", {}), sources=docs)
    _override(args.setdefault("model", {}), name=model, base_url=base_url, api_key_env=api_key_env)
    _override(args.setdefault("cache", {}), shadow=shadow)
    _override(serving.setdefault("http_options", {}), host=host, port=port)
    run(serving)


@app.command()
def fetch(
    config: Config = None,
    training: Annotated[bool, Option(help="Also the verifier's base model.")] = False,
) -> None:
    """Download the models, so that serving needs no network."""
    from cag_serve.commands.run import fetch_models

    fetch_models(settings_from(config), training)


@app.command()
def ask(question: str, url: Url = LOCAL, key: Key = None) -> None:
    """Ask a running server one question."""
    from cag_serve.commands.ask import ask
    from cag_serve.commands.client import Client

    ask(Client(url, key), question)


@app.command()
def replay(
    log: Annotated[
        Path, Argument(help="Questions with answers or labels, as JSON Lines, CSV or XLSX.")
    ],
    column: Column = None,
    answer_column: AnswerColumn = None,
    label_column: Annotated[str | None, Option(help="The one that holds the labels.")] = None,
    config: Config = None,
    budget: Annotated[
        list[float] | None, Option(help="An error budget to try; repeatable.")
    ] = None,
    shuffle: Annotated[
        bool, Option("--shuffle", help="For a log that is sorted by topic.")
    ] = False,
    seed: int = 0,
    per_day: Annotated[
        float | None, Option(min=1, help="Questions a day, so that TTLs run.")
    ] = None,
    distinct_label: Annotated[
        str | None, Option(help="A label whose rows share no answer.")
    ] = None,
    checker: Annotated[
        StandIn | None,
        Option(
            help="Who gives verdicts: the log's labels (if it has them), the config's model, or none."
        ),
    ] = None,
    plot: Path = Path("replay.png"),
    json: Annotated[bool, Option("--json", help="Print the counts as JSON.")] = False,
) -> None:
    """Measure hits and wrong hits on a log, with no server."""
    from cag_serve.commands.logs import Columns, read_log

    rows = read_log(log, Columns(column, answer_column, label_column))
    budgets = [settings_from(config, error_budget=each) for each in budget or []]
    budgets = budgets or [settings_from(config)]
    extras.require("analysis", "replay")
    make_way_for(plot, log, config)
    from cag_serve.commands.replay import with_answers
    from cag_serve.commands.replay_report import report

    if shuffle:
        random.Random(seed).shuffle(rows)
    has_labels = all(row.label for row in rows) and budgets[0].checker
    checker = checker or (StandIn.labels if has_labels else StandIn.none)
    report(with_answers(rows, distinct_label), budgets, checker, per_day, plot, json)


@app.command("eval")
def eval_(
    questions: Log,
    column: Column = None,
    config: Config = None,
    docs: Docs = None,
    model: Model = None,
    base_url: BaseUrl = None,
    api_key_env: KeyVariable = None,
    grader: Annotated[
        str | None, Option(help="The model that grades.  [default: the main one]")
    ] = None,
    grader_url: Annotated[str | None, Option(help="Its server, if that is another.")] = None,
    grader_key_env: KeyVariable = None,
    concurrency: Annotated[int, Option(min=1, help="The most questions asked at once.")] = 8,
    limit: Annotated[int | None, Option(min=1, help="Only the log's first questions.")] = None,
    system: System = None,
    tenant: Annotated[str, Option(help="Whose documents may be read.")] = "default",
    snapshot: Annotated[
        str | None, Option(help="An export to start from, for its uploads, pins and answers.")
    ] = None,
    out: Annotated[
        Path | None, Option(help="Writes OUT.html and OUT.json.  [default: eval-1, eval-2, ...]")
    ] = None,
    against: Annotated[
        Path | None, Option(help="An earlier run. Exits with 3 if this one is worse.")
    ] = None,
    json: Annotated[bool, Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Run a log through a config, and have a model grade each reply."""
    from cag_serve.commands.logs import Columns, read_log
    from cag_serve.settings import Settings

    rows = [row.under(system) for row in read_log(questions, Columns(column))[:limit]]
    args = _args(config) if config else {"knowledge": {"sources": []}}
    _override(args.setdefault("knowledge", {}), sources=docs)
    _override(args.setdefault("model", {}), name=model, base_url=base_url, api_key_env=api_key_env)
    settings = Settings.from_args(args | {"auth": {}})  # whose keys need not be at hand
    from cag_serve.commands.evaluation.report import evaluate
    from cag_serve.commands.evaluation.running import Trial, grader_for

    named = _override({}, name=grader, base_url=grader_url, api_key_env=grader_key_env)
    trial = Trial(settings, grader_for(settings.model, named), concurrency, tenant, snapshot)
    raise typer.Exit(evaluate(rows, questions, trial, out, against, json))


@app.command()
def warm(
    log: Annotated[
        Path | None, Argument(help="Questions; with --pin, questions and answers.")
    ] = None,
    column: Column = None,
    answer_column: AnswerColumn = None,
    pin: Annotated[bool, Option("--pin", help="Store the file's own answers, pinned.")] = False,
    documents: Annotated[
        int, Option(help="Questions to write for each document not yet cited.")
    ] = 0,
    limit: Annotated[int, Option(help="How many of a log's most asked questions.")] = 1000,
    system: System = None,
    tenant: Annotated[str, Option(help="Whose entries --pin makes.")] = "default",
    collection: Annotated[
        list[str] | None, Option(help="Each collection that your clients' key is held to.")
    ] = None,
    wide: Annotated[
        bool, Option("--wide", help="Pin whatever the system prompt and the earlier turns.")
    ] = False,
    url: Url = LOCAL,
    key: Key = None,
) -> None:
    """Fill a running server's cache."""
    from cag_serve.commands.client import Client
    from cag_serve.commands.logs import Columns, read_log
    from cag_serve.commands.warm import for_new_documents, most_asked, warm

    if not log and not documents:
        raise StartError("give a log, or --documents N")
    if wide and not pin:
        raise StartError("--wide needs --pin")
    client = Client(url, key)
    rows = read_log(log, Columns(column, answer_column)) if log else []
    rows = rows if pin else most_asked(rows, limit)
    if documents:
        rows += for_new_documents(client, documents, collection)
    warm(client, rows, system, collection, {"tenant": tenant, "wide": wide} if pin else None)


@app.command()
def analyze(
    log: Log,
    column: Column = None,
    out: Path = Path("analysis.html"),
    config: Config = None,
    seconds: Annotated[float, Option(min=0, help="What one generation takes.")] = 2.0,
    cost: Annotated[float, Option(min=0, help="What one generation costs.")] = 0.002,
    check_cost: Annotated[
        float | None, Option(min=0, help="What one check costs.  [default: by the config's prices]")
    ] = None,
    limit: Annotated[int, Option(min=1, help="How many requests to predict on.")] = 20_000,
) -> None:
    """Predict a log's hits and saving from its questions alone, as one HTML page."""
    from cag_serve.commands.logs import Columns, read_log

    rows = read_log(log, Columns(column))
    extras.require("analysis", "analyze")
    make_way_for(out, log, config)
    from cag_serve.commands.analyze import analyze

    analyze(rows, log.name, settings_from(config), seconds, cost, limit, out, check_cost)


@app.command()
def export(
    dest: Annotated[str, Argument(help="A file, or s3://BUCKET/KEY.")],
    config: Config = None,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Write the cache, pins and documents to a snapshot."""
    from cag_serve.commands.snapshots import export_to

    export_to(dest, _database(config, data_dir, database_url))


@app.command("import")
def import_(
    source: Annotated[str, Argument(help="A file, or s3://BUCKET/KEY.")],
    config: Config = None,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Add a snapshot to a store, which keeps all that it has."""
    from cag_serve.commands.snapshots import import_from

    import_from(source, _database(config, data_dir, database_url))
