import static java.lang.foreign.ValueLayout.JAVA_DOUBLE;

import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;

/**
 * Scores a table with a saved model: {@code Score MODEL.json ROWS.tsv [--time] [FEATURE=CODE ...]}.
 *
 * <p>ROWS.tsv is tab-separated, with a header line; an empty cell is missing. Each row prints its
 * decision, its probabilities and, unless the decision is favourable, its reasons.
 */
public final class Score {
    private static final int MAX_REASON_COUNT = 4;
    /** The first runs warm up the JIT compiler. */
    private static final int TIMING_RUN_COUNT = 15;

    private interface ScoreFunction {
        void score(long rowCount, MemorySegment input, MemorySegment probabilities);
    }

    private record Batch(long rowCount, MemorySegment probabilities) {
        MemorySegment sliceRow(MemorySegment array, long row) {
            long rowSize = array.byteSize() / rowCount;
            return array.asSlice(row * rowSize, rowSize);
        }
    }

    public static void main(String[] arguments) throws IOException {
        if (arguments.length < 2) {
            System.err.println("usage: Score MODEL.json ROWS.tsv [--time] [FEATURE=CODE ...]");
            System.exit(1);
        }
        boolean isTimed = arguments.length > 2 && arguments[2].equals("--time");
        var reasonCodes = new HashMap<String, String>();
        for (var pair : List.of(arguments).subList(isTimed ? 3 : 2, arguments.length)) {
            var parts = pair.split("=", 2);
            reasonCodes.put(parts[0], parts.length == 2 ? parts[1] : "");
        }
        var lines = Files.readAllLines(Path.of(arguments[1]));
        var rows = lines.stream().skip(1).map(line -> line.split("\t", -1)).toList();
        try (var model = new Model(Path.of(arguments[0]), reasonCodes); var arena = Arena.ofConfined()) {
            var values = Model.allocateValues(arena, List.of(lines.getFirst().split("\t", -1)), rows);
            var encoded = arena.allocate(JAVA_DOUBLE, rows.size() * model.featureCount);
            var batch = new Batch(rows.size(), arena.allocate(JAVA_DOUBLE, rows.size() * model.classCount));
            model.encode(batch.rowCount, values, encoded);
            if (isTimed) {
                printTimings("named", model::score, values, batch);
                printTimings("encoded", model::scoreEncoded, encoded, batch);
            } else {
                model.score(batch.rowCount, values, batch.probabilities);
                printDecisions(model, encoded, batch);
            }
        }
    }

    private static void printDecisions(Model model, MemorySegment encoded, Batch batch) {
        // This example takes the last class as favourable where the model states none.
        long favourableClass = model.favourableClass < 0 ? model.classCount - 1 : model.favourableClass;
        for (long row = 0; row < batch.rowCount; row++) {
            var probabilities = batch.sliceRow(batch.probabilities, row);
            long decision = model.decide(probabilities);
            var line = new StringBuilder(model.getClassLabel(decision));
            for (double probability : probabilities.toArray(JAVA_DOUBLE)) {
                line.append('\t').append(probability);
            }
            if (decision != favourableClass) {
                for (var reason : findReasons(model, batch.sliceRow(encoded, row), favourableClass)) {
                    line.append('\t').append(reason.code()).append(": ").append(reason.text());
                }
            }
            System.out.println(line);
        }
    }

    private static List<Model.Reason> findReasons(Model model, MemorySegment row, long classIndex) {
        try {
            return model.findReasons(row, classIndex, MAX_REASON_COUNT);
        } catch (Model.StatusException exception) {
            if (exception.status == Model.StatusException.UNSUPPORTED) {
                return List.of();
            }
            throw exception;
        }
    }

    private static void printTimings(String name, ScoreFunction function, MemorySegment input, Batch batch) {
        printTiming(name + "_row", batch, () -> {
            for (long row = 0; row < batch.rowCount; row++) {
                function.score(1, batch.sliceRow(input, row), batch.sliceRow(batch.probabilities, row));
            }
        });
        printTiming(name + "_batch", batch, () -> function.score(batch.rowCount, input, batch.probabilities));
    }

    /** Prints the nanoseconds per row of the fastest run. */
    private static void printTiming(String name, Batch batch, Runnable scoreAll) {
        long fastest = Long.MAX_VALUE;
        for (int run = 0; run < TIMING_RUN_COUNT; run++) {
            long start = System.nanoTime();
            scoreAll.run();
            fastest = Math.min(fastest, System.nanoTime() - start);
        }
        System.out.printf(Locale.ROOT, "%s\t%.1f%n", name, (double) fastest / batch.rowCount);
    }
}
