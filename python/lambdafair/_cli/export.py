"""`lambdafair export`."""

from argparse import Namespace

from lambdafair._cli import inputs
from lambdafair._cli.output import EXIT_SUCCESS
from lambdafair._estimators.persistence import load
from lambdafair._utils.atomic_write import atomic_write


def run(options: Namespace) -> int:
    output = options.output
    sql_options = [options.table, options.dialect, options.schema, options.keep_columns or None]
    is_onnx = output is not None and output.suffix.lower() == ".onnx"
    if is_onnx and any(value is not None for value in sql_options):
        raise ValueError("--table, --dialect, --schema and --keep-columns apply only to SQL")
    if not is_onnx and None in (options.table, options.dialect):
        raise ValueError("SQL needs --table and --dialect; for ONNX, pass -o FILE.onnx")
    inputs.check_output(options, output)
    model = load(options.model)
    if is_onnx:
        model.to_onnx(output)
        return EXIT_SUCCESS
    table = [options.table] if options.schema is None else [options.schema, options.table]
    query = model.to_sql(table, dialect=options.dialect, keep_columns=options.keep_columns)
    if output is None:
        print(query)
    else:
        with atomic_write(output) as temporary_path:
            temporary_path.write_bytes(f"{query}\n".encode())
    return EXIT_SUCCESS
