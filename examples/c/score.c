// Scores a table with a saved model: score MODEL.json ROWS.tsv [--time] [FEATURE=CODE ...]
//
// ROWS.tsv is tab-separated, with a header line; an empty cell is missing. Each row prints its
// decision, its probabilities and, unless the decision is favourable, its reasons.
#define _DEFAULT_SOURCE

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "lambdafair.h"

enum { MAX_REASON_COUNT = 4, TIMING_RUN_COUNT = 5 };

typedef struct {
    char *text;
    LfValue *cells;  // The header line's cells, followed by `values`.
    LfValue *values;
    size_t row_count, column_count;
} Table;

typedef struct {
    LfModel *model;
    LfSchema schema;
    Table table;
    double *encoded, *probabilities;
} Batch;

static void exit_with_error(const char *message) {
    fprintf(stderr, "%s\n", message);
    exit(EXIT_FAILURE);
}

static void check_status(LfStatus status) {
    if (status != LF_STATUS_OK) exit_with_error(lf_get_last_error());
}

static void *allocate_array(size_t length, size_t element_size) {
    void *array = calloc(length + 1, element_size);
    if (!array) exit_with_error("out of memory");
    return array;
}

static Table read_table(const char *path) {
    Table table = {0};
    size_t capacity = 0, max_cell_count = 1, cell_count = 0;
    FILE *file = fopen(path, "r");
    if (!file || getdelim(&table.text, &capacity, '\0', file) < 0) {
        exit_with_error("cannot read the rows");
    }
    fclose(file);
    for (char *cursor = table.text; *cursor; cursor++) {
        max_cell_count += *cursor == '\t' || *cursor == '\n';
    }
    table.cells = allocate_array(max_cell_count, sizeof(LfValue));
    for (char *remaining = table.text; remaining && *remaining;) {
        char *line = strsep(&remaining, "\n");
        size_t column = 0;
        for (; line; column++, cell_count++) {
            table.cells[cell_count] = (LfValue){.kind = LF_VALUE_TEXT, .text = strsep(&line, "\t")};
            table.cells[cell_count].name = table.cells[column].text;
        }
        if (table.column_count == 0) table.column_count = column;
        if (column != table.column_count) exit_with_error("a row's length differs from the header's");
    }
    if (cell_count <= table.column_count) exit_with_error("the table has no rows");
    table.values = table.cells + table.column_count;
    table.row_count = cell_count / table.column_count - 1;
    return table;
}

static LfReasonCodes *parse_reason_codes(const LfModel *model, char **pairs, size_t pair_count) {
    const char **features = allocate_array(pair_count, sizeof(char *));
    const char **codes = allocate_array(pair_count, sizeof(char *));
    for (size_t index = 0; index < pair_count; index++) {
        char *remaining = pairs[index];
        features[index] = strsep(&remaining, "=");
        codes[index] = remaining;
    }
    LfReasonCodes *reason_codes;
    check_status(lf_create_reason_codes(model, features, codes, pair_count, &reason_codes));
    free(features);
    free(codes);
    return reason_codes;
}

static void score_named(const Batch *batch, size_t start, size_t row_count) {
    size_t width = batch->table.column_count, class_count = batch->schema.class_count;
    check_status(lf_score(batch->model, row_count, batch->table.values + start * width,
                          row_count * width, batch->probabilities + start * class_count,
                          row_count * class_count));
}

static void score_encoded(const Batch *batch, size_t start, size_t row_count) {
    size_t width = batch->schema.feature_count, class_count = batch->schema.class_count;
    check_status(lf_score_encoded(batch->model, row_count, batch->encoded + start * width,
                                  row_count * width, batch->probabilities + start * class_count,
                                  row_count * class_count));
}

static void print_reasons(const Batch *batch, size_t row, size_t favourable_class,
                          const LfReasonCodes *reason_codes) {
    size_t width = batch->schema.feature_count, count;
    LfReasons *reasons;
    LfStatus status = lf_find_reasons(batch->model, batch->encoded + row * width, width,
                                      favourable_class, reason_codes, MAX_REASON_COUNT, &reasons);
    if (status == LF_STATUS_UNSUPPORTED) return;
    check_status(status);
    check_status(lf_get_reason_count(reasons, &count));
    for (size_t index = 0; index < count; index++) {
        LfReason reason;
        check_status(lf_get_reason(reasons, index, &reason));
        printf("\t%s: %s", reason.code, reason.text);
    }
    lf_free_reasons(reasons);
}

static void print_decisions(const Batch *batch, const LfReasonCodes *reason_codes) {
    size_t class_count = batch->schema.class_count;
    // This example takes the last class as favourable where the model states none.
    size_t favourable_class = batch->schema.favourable_class < 0
                                  ? class_count - 1
                                  : (size_t)batch->schema.favourable_class;
    score_named(batch, 0, batch->table.row_count);
    for (size_t row = 0; row < batch->table.row_count; row++) {
        const double *probabilities = batch->probabilities + row * class_count;
        size_t decision;
        const char *label;
        check_status(lf_decide(batch->model, 1, probabilities, class_count, &decision));
        check_status(lf_get_class_label(batch->model, decision, &label));
        fputs(label, stdout);
        for (size_t index = 0; index < class_count; index++) printf("\t%.17g", probabilities[index]);
        if (decision != favourable_class) print_reasons(batch, row, favourable_class, reason_codes);
        putchar('\n');
    }
}

// Prints the CPU nanoseconds per row of the fastest run, at `step` rows per call.
static void print_timing(const char *name, void score(const Batch *, size_t, size_t),
                         const Batch *batch, size_t step) {
    double fastest = INFINITY;
    for (int run = 0; run < TIMING_RUN_COUNT; run++) {
        clock_t start = clock();
        for (size_t row = 0; row < batch->table.row_count; row += step) score(batch, row, step);
        fastest = fmin(fastest, (double)(clock() - start) / CLOCKS_PER_SEC);
    }
    printf("%s\t%.1f\n", name, 1e9 * fastest / (double)batch->table.row_count);
}

int main(int argc, char **argv) {
    if (argc < 3) exit_with_error("usage: score MODEL.json ROWS.tsv [--time] [FEATURE=CODE ...]");
    bool is_timed = argc > 3 && strcmp(argv[3], "--time") == 0;
    Batch batch = {.table = read_table(argv[2])};
    check_status(lf_load_model(argv[1], &batch.model));
    check_status(lf_get_schema(batch.model, &batch.schema));
    LfReasonCodes *reason_codes =
        parse_reason_codes(batch.model, argv + 3 + is_timed, (size_t)(argc - 3 - is_timed));

    size_t row_count = batch.table.row_count;
    size_t encoded_length = row_count * batch.schema.feature_count;
    batch.encoded = allocate_array(encoded_length, sizeof(double));
    batch.probabilities = allocate_array(row_count * batch.schema.class_count, sizeof(double));
    check_status(lf_encode(batch.model, row_count, batch.table.values,
                           row_count * batch.table.column_count, batch.encoded, encoded_length));
    if (is_timed) {
        print_timing("named_row", score_named, &batch, 1);
        print_timing("named_batch", score_named, &batch, row_count);
        print_timing("encoded_row", score_encoded, &batch, 1);
        print_timing("encoded_batch", score_encoded, &batch, row_count);
    } else {
        print_decisions(&batch, reason_codes);
    }

    free(batch.probabilities);
    free(batch.encoded);
    free(batch.table.cells);
    free(batch.table.text);
    lf_free_reason_codes(reason_codes);
    lf_free_model(batch.model);
    return EXIT_SUCCESS;
}
