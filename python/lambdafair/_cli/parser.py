"""The commands and their options."""

import argparse
import ast
import csv
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from lambdafair._cli.output import EXIT_ERROR, print_diagnostic

type Parser = argparse.ArgumentParser

ESTIMATOR_PATHS = {
    "fair-tree": "FairTreeClassifier",
    "certified-tree": "CertifiedTreeClassifier",
    "certified-forest": "CertifiedForestClassifier",
    "certified-scorecard": "CertifiedScorecardClassifier",
    "adversarial": "AdversarialClassifier",
    "fcart": "published.FCARTClassifier",
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation in a script would break as soon as another option shares its prefix.
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        print_diagnostic("error", f"{message} (see {self.prog} --help)")
        self.exit(EXIT_ERROR)


class _VersionAction(argparse.Action):
    def __call__(self, parser: Parser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"lambdafair {version('lambdafair')}")
        parser.exit()


def build_parser() -> Parser:
    parser = _Parser(
        prog="lambdafair",
        description="Fit, audit and repair models for individual fairness.",
        epilog="Exit status: 0 passed, 1 a check did not reach --min-fairness, 2 an error.",
    )
    parser.add_argument(
        "--version", action=_VersionAction, nargs=0, help="show the version and exit"
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, add_options, description in [
        ("demo", None, "probe a model of synthetic loans, and replace it; needs no file"),
        ("audit", _add_audit_options, "count the similar people whom a model treats differently"),
        ("probe", _add_probe_options, "find each row's worst neighbour in a saved model"),
        ("repair", _add_repair_options, "adjust scores minimally to reach a minimum fairness"),
        ("fit", _add_fit_options, "fit a model and save it"),
        ("tradeoff", _add_tradeoff_options, "compare certified models by strictness and parity"),
        ("predict", _add_predict_options, "add a saved model's predictions to a file"),
    ]:
        command = commands.add_parser(
            name, help=description, description=f"{description.capitalize()}."
        )
        if add_options:
            add_options(command)
            _add_file_options(command)
    summary = "write a saved model as SQL or ONNX"
    _add_export_options(commands.add_parser("export", help=summary, description=f"W{summary[1:]}."))
    return parser


def _add_export_options(parser: Parser) -> None:
    add = parser.add_argument
    add("--model", required=True, type=Path, metavar="MODEL.json")
    add("-o", "--output", type=Path, help="ONNX if it ends in .onnx, else SQL (default: print SQL)")
    add = parser.add_argument_group("SQL").add_argument
    add("--dialect", choices=["duckdb", "postgresql", "sqlite"])
    add("--table", help="the table or view to score")
    add("--schema", help="the table's schema")
    add(
        "--keep-columns", metavar="A,B", **_LIST_OPTION, help="columns to return too, such as a key"
    )
    parser.set_defaults(file=None)


def _add_audit_options(parser: Parser) -> None:
    _add_score_options(parser)
    add = parser.add_argument
    add(
        "--min-fairness",
        type=_parse_fraction,
        metavar="FRACTION",
        help="exit with 1 unless this is reached",
    )
    add("--json", action="store_true", help="print the metrics as JSON")
    add("--details", action="store_true", help="add the interval and other slower metrics")
    add("--report", type=Path, metavar="PAGE.html", help="also probe --model and write a report")
    add("--title", help="the report's title")
    add(
        "--compare-score",
        metavar="COLUMN",
        **_LIST_OPTION,
        help="a second model's probabilities, which the report shows beside the first",
    )
    add("--show-rows", action="store_true", help="show the values of the people in the worst pairs")
    add = parser.add_argument_group("decisions by protected group").add_argument
    add(
        "--favourable",
        metavar="LABEL",
        help="the favourable decision; for a score, 1 if high is good and 0 if low is",
    )
    add(
        "--cutoff",
        type=parse_cutoff,
        metavar="[CLASS=]P",
        help="a score from here up is decision 1, or CLASS (default: the model's, or 0.5)",
    )
    add("--decision", metavar="COLUMN", help="the decisions that were made, in place of --cutoff")
    add("--target", metavar="COLUMN", help="the real outcomes, which add error rates")
    add(
        "--favourable-outcome",
        metavar="LABEL",
        help="the favourable label of --target, if it is not the one in --favourable",
    )
    add(
        "--group-probabilities",
        metavar="A,B",
        **_LIST_OPTION,
        help="one column of probabilities per group, where the groups are not known",
    )
    add(
        "--reference",
        action="append",
        default=[],
        metavar="[COLUMN=]GROUP",
        help="the group that impact ratios divide by; may be repeated, once per protected column",
    )
    _add_distance_options(parser)


def _add_probe_options(parser: Parser) -> None:
    add = parser.add_argument
    add("--model", required=True, type=Path, help="a LightGBM, XGBoost or lambdafair model file")
    add(
        "--min-fairness",
        type=_parse_fraction,
        default=1.0,
        metavar="FRACTION",
        help="exit with 1 unless this fraction of the rows has no violation (default: 1)",
    )
    add("--delta", type=float, default=0.0, help="how far scores may differ beyond the distance")
    add(
        "--monotonic",
        **{**_LIST_OPTION, "type": _parse_column_values},
        metavar="A=1,B=-1",
        help="the score must never fall (1) or never rise (-1) with these columns",
    )
    add(
        "--cutoff",
        type=parse_cutoff,
        metavar="[CLASS=]P",
        help="the probability from which a class is decided (default: the model's)",
    )
    add("--max-rows", type=int, metavar="N", help="probe only a sample of the rows")
    add("--json", action="store_true", help="print the metrics as JSON")
    _add_distance_options(parser)


def _add_repair_options(parser: Parser) -> None:
    _add_score_options(parser)
    _add_output_options(parser, prefix="repaired_")
    parser.add_argument(
        "--min-fairness",
        type=_parse_fraction,
        default=1.0,
        metavar="FRACTION",
        help="to reach (default: 1)",
    )
    _add_distance_options(parser)


def _add_fit_options(parser: Parser) -> None:
    add = parser.add_argument
    add("-o", "--output", required=True, type=Path, metavar="MODEL.json")
    add("--kind", choices=ESTIMATOR_PATHS, default="fair-tree", help="(default: fair-tree)")
    add("--rules", action="store_true", help="print a tree's rules")
    add = parser.add_argument_group(
        "parameters, with the defaults of the Python class"
    ).add_argument
    add(
        "--min-fairness",
        type=_parse_fraction,
        metavar="FRACTION",
        help="lambda, for fair-tree and fcart",
    )
    add("--delta", type=_parse_fraction, help="how far scores may differ beyond the distance")
    add(
        "--min-p-rule",
        type=_parse_fraction,
        metavar="FRACTION",
        help="the p%%-rule to meet on new rows",
    )
    _add_training_options(parser, add)
    _add_distance_options(parser, required=True)


def _add_tradeoff_options(parser: Parser) -> None:
    add = parser.add_argument
    kinds = [kind for kind in ESTIMATOR_PATHS if kind.startswith("certified-")]
    add("--kind", choices=kinds, default="certified-forest", help="(default: certified-forest)")
    add(
        "--strictness",
        dest="strictness_grid",
        type=_parse_numbers,
        metavar="K,K",
        help="the values to compare (default: 1,5,20; with --min-p-rule, 1)",
    )
    add(
        "--min-p-rule",
        dest="min_p_rule_grid",
        type=_parse_p_rules,
        metavar="P,P",
        help="the p%%-rules to compare, such as none,0.8,0.9 (default: none)",
    )
    add("--incumbent", metavar="COLUMN", help="scores to compare at the same selection rate")
    add(
        "--test-fraction",
        type=_parse_fraction,
        metavar="FRACTION",
        help="the rows that are held out for the metrics (default: 0.25)",
    )
    add("--cross-validate", action="store_true", help="correct each rule as fit does; slower")
    add("-o", "--output", type=Path, help="also write the table: .csv, .tsv, .parquet or .xlsx")
    add("--plot", type=Path, metavar="FILE", help="also write a plot: .png, .svg or .pdf")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help="print the metrics as JSON")
    add("--csv", action="store_true", help="print the metrics as CSV")
    group = parser.add_argument_group("parameters, with the defaults of the Python class")
    _add_training_options(parser, group.add_argument)
    _add_distance_options(parser, required=True, has_strictness=False)
    parser.set_defaults(
        rules=False, min_fairness=None, delta=None, min_p_rule=None, strictness=None
    )


def _add_training_options(parser: Parser, add: Callable[..., object]) -> None:
    """`add` adds an option to the group of estimator parameters."""
    parser.add_argument("--target", required=True, metavar="COLUMN", help="the outcome to predict")
    parser.add_argument("--sample-weight", metavar="COLUMN", help="the weight of each row")
    add("--favourable", metavar="LABEL", help="the favourable class")
    add(
        "--cutoff",
        type=parse_cutoff,
        metavar="[CLASS=]P",
        help="decide the second class, or CLASS, from this probability up",
    )
    add(
        "--selection-rate",
        type=_parse_fraction,
        metavar="FRACTION",
        help="set the cutoff that gives this fraction of the rows the --favourable class",
    )
    for option, change in [("--increasing", "raise"), ("--decreasing", "lower")]:
        effect = f"columns that may only {change} the second class's probability"
        add(option, metavar="A,B", **_LIST_OPTION, help=effect)
    add("--max-depth", type=_parse_depth, metavar="N")
    add(
        "--set",
        type=_parse_parameter,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="any other parameter, such as n_estimators=30; may be repeated",
    )


def _add_predict_options(parser: Parser) -> None:
    parser.add_argument("--model", required=True, type=Path, metavar="MODEL.json")
    add = parser.add_argument_group("reasons for adverse decisions").add_argument
    add(
        "--reasons",
        nargs="?",
        const=4,
        type=int,
        metavar="N",
        help="add up to N reasons to each row without the favourable decision (default: 4)",
    )
    add("--favourable", metavar="LABEL", help="the favourable class (default: the model's own)")
    add(
        "--reason-codes",
        type=Path,
        metavar="CODES.json",
        help='a JSON object of features and their reason codes, such as {"income": "R01"}',
    )
    _add_output_options(parser, prefix="")


def _add_score_options(parser: Parser) -> None:
    add = parser.add_argument
    add(
        "--score",
        metavar="COLUMN",
        **_LIST_OPTION,
        help="probabilities: one column, or one per class",
    )
    add(
        "--model",
        type=Path,
        metavar="MODEL.json",
        help="gives the distance and, without --score, the scores",
    )
    add(
        "--delta",
        type=_parse_fraction,
        default=0.0,
        help="how far scores may differ beyond the distance",
    )


def _add_output_options(parser: Parser, prefix: str) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, help=".csv, .tsv, .parquet or .xlsx (default: print CSV)")
    add(
        "--prefix", default=prefix, help=f"for the new columns' names (default: {prefix or 'none'})"
    )


def _add_distance_options(
    parser: Parser, required: bool = False, has_strictness: bool = True
) -> None:
    add = parser.add_argument_group("similarity").add_argument
    add(
        "--columns",
        required=required,
        metavar="A,B",
        **_LIST_OPTION,
        help="the features of the distance",
    )
    add("--protected", metavar="A,B", **_LIST_OPTION, help="columns excluded from the distance")
    add("--categorical", metavar="A,B", **_LIST_OPTION, help="columns whose numbers are categories")
    add("--scale", choices=["std", "range"], help="for columns not in --scales (default: std)")
    settings: dict[str, Any] = {**_LIST_OPTION, "type": _parse_column_values, "metavar": "A=N,B=N"}
    add("--scales", **settings, help="the difference that may change the outcome completely")
    add("--weights", **settings, help="the distance between categories, from 0 to 1 (default: 1/K)")
    if has_strictness:
        add(
            "--strictness",
            type=float,
            metavar="K",
            help="multiplies estimated scales and divides default weights (default: 1)",
        )
    add(
        "--output-metric",
        choices=["probability", "log_odds"],
        help="how two scores are compared (default: probability)",
    )
    add(
        "--missing-values",
        type=_parse_missing_values,
        action="extend",
        default=[],
        metavar="[COLUMN=]CODE,CODE",
        help="codes for a missing value, in one column or in all; may be repeated",
    )


def _add_file_options(parser: Parser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="CSV, Parquet or Excel")
    add = parser.add_argument_group("reading and running").add_argument
    add("--sheet", help="a workbook's sheet (default: the one with the named columns)")
    add("--encoding", default="utf-8", help="of a CSV file, such as cp1252 (default: utf-8)")
    add(
        "--decimal",
        choices=[".", ","],
        metavar="SEPARATOR",
        help="the decimal separator, if ambiguous",
    )
    add("--jobs", type=int, metavar="N", help="threads (default: all cores)")
    add("--quiet", action="store_true", help="show no progress")


def _parse_names(text: str) -> list[str]:
    """Split comma-separated names. A name that contains a comma must be double-quoted."""
    return [
        name.strip() for name in next(csv.reader([text], skipinitialspace=True)) if name.strip()
    ]


_LIST_OPTION: dict[str, Any] = {"type": _parse_names, "action": "extend", "default": []}


def _parse_column_values(text: str) -> list[tuple[str, float]]:
    try:
        pairs = (setting.rsplit("=", 1) for setting in _parse_names(text))
        return [(name.strip(), float(value)) for name, value in pairs]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not like income=20000,age=10") from None


def _parse_missing_values(text: str) -> list[tuple[str | None, str]]:
    """Each code with the last column named before it, or with None for all columns."""
    column, codes = None, []
    for item in _parse_names(text):
        name, _, code = item.rpartition("=")
        column = name.strip() or column
        codes.append((column, code.strip()))
    if not codes or not all(code for _, code in codes):
        raise argparse.ArgumentTypeError(f"{text!r} is not like -9,Exempt or rate=-7,-8")
    return codes


def _parse_fraction(text: str) -> float:
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 1")


def _parse_numbers(text: str) -> list[float]:
    try:
        return [float(item) for item in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not like 1,5,20") from None


def _parse_p_rules(text: str) -> list[float | None]:
    items = text.lower().split(",")
    return [None if item.strip() == "none" else _parse_fraction(item) for item in items]


def parse_cutoff(text: str) -> float | dict[str, float]:
    label, equals, probability = text.rpartition("=")
    return {label: _parse_fraction(probability)} if equals else _parse_fraction(probability)


def _parse_depth(text: str) -> int:
    if text.isdecimal() and 1 <= int(text) <= 2**31:
        return int(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not an integer from 1 to {2**31:,}")


def _parse_parameter(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not like n_estimators=30")
    try:
        return name.replace("-", "_"), ast.literal_eval(value)
    except ValueError, SyntaxError:
        return name.replace("-", "_"), value
