"""`lambdafair tradeoff`."""

import json
from argparse import Namespace
from pathlib import Path
from typing import cast

import pyarrow as pa

from lambdafair._cli import fit, inputs
from lambdafair._cli.output import EXIT_SUCCESS, print_output
from lambdafair._data.columns import read_column
from lambdafair._estimators.certified_base import BaseCertifiedClassifier
from lambdafair._evaluation.tradeoff import CertifiedTradeoff, tradeoff
from lambdafair._io import FileTable, write_table
from lambdafair._utils.atomic_write import atomic_write
from lambdafair.plots._common import import_matplotlib

_PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def run(options: Namespace) -> int:
    inputs.check_not_in_features(options, "--target", [options.target])
    inputs.check_not_in_features(options, "--incumbent", [options.incumbent])
    inputs.check_output(options, options.output, is_table=True)
    inputs.check_output(options, options.plot)
    if options.plot:
        if options.plot.suffix.lower() not in _PLOT_SUFFIXES:
            raise ValueError(f"cannot write {options.plot}: name a .png, .svg or .pdf file")
        # Before the fits, since matplotlib may not be installed.
        import_matplotlib("figure")
    model = cast("BaseCertifiedClassifier", fit.build_estimator(options))
    extra_columns = [options.incumbent] if options.incumbent else []
    data, X, y, weights = fit.read_training_data(options, model, extra_columns)
    incumbent = None
    if options.incumbent:
        incumbent = read_column(options.incumbent, data[options.incumbent], "numeric")
    result = tradeoff(
        model,
        X,
        y,
        strictness=options.strictness_grid,
        min_p_rule=options.min_p_rule_grid,
        incumbent=incumbent,
        test=options.test_fraction,
        sample_weight=weights,
        cross_validate=options.cross_validate,
    )
    if options.output:
        _write_metrics(result, options.output)
    if options.plot:
        _write_plot(result, options.plot)
    if options.json:
        print(json.dumps(result.to_dict(), indent=2, allow_nan=False))
    elif options.csv:
        _write_metrics(result, None)
    else:
        print_output(repr(result))
    return EXIT_SUCCESS


def _write_metrics(result: CertifiedTradeoff, path: Path | None) -> None:
    table = pa.Table.from_pandas(result.table, preserve_index=False)
    write_table(FileTable(table.column_names, table.columns, "parquet"), path)


def _write_plot(result: CertifiedTradeoff, path: Path) -> None:
    # Without pyplot's figure manager, no display is needed.
    figure = import_matplotlib("figure").Figure(figsize=(7.8, 4.6), layout="constrained")
    result.plot(ax=figure.subplots())
    with atomic_write(path) as temporary_path:
        figure.savefig(temporary_path, format=path.suffix[1:].lower(), dpi=150)
