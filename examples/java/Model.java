import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_DOUBLE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/**
 * A lambdafair model, through the Foreign Function API and {@code lambdafair.h}, on a 64-bit
 * platform. Threads may share one. Arrays are native memory, which the caller allocates.
 */
final class Model implements AutoCloseable {
    record Reason(String code, String feature, String text, double contribution) {}

    /** A failed call, with its {@code LfStatus}. */
    static final class StatusException extends RuntimeException {
        private static final long serialVersionUID = 1;
        static final int UNSUPPORTED = 5;
        final int status;

        StatusException(int status, String message) {
            super(message);
            this.status = status;
        }
    }

    static {
        System.loadLibrary("lambdafair");
    }

    private static final MemoryLayout VALUE = MemoryLayout.structLayout(
            ADDRESS, JAVA_INT, MemoryLayout.paddingLayout(4), JAVA_DOUBLE, JAVA_LONG, ADDRESS);
    private static final MemoryLayout REASON = MemoryLayout.structLayout(
            ADDRESS, ADDRESS, ADDRESS, JAVA_DOUBLE, JAVA_INT, MemoryLayout.paddingLayout(4));
    private static final int VALUE_MISSING = 0, VALUE_NUMBER = 1, VALUE_INTEGER = 2;
    private static final int VALUE_BOOL = 3, VALUE_TEXT = 4;
    private static final MemoryLayout[] BATCH_PARAMETERS = {
        ADDRESS, JAVA_LONG, ADDRESS, JAVA_LONG, ADDRESS, JAVA_LONG
    };

    private static final MethodHandle
            GET_LAST_ERROR = link("lf_get_last_error", FunctionDescriptor.of(ADDRESS)),
            LOAD_MODEL = link("lf_load_model", ADDRESS, ADDRESS),
            GET_SCHEMA = link("lf_get_schema", ADDRESS, ADDRESS),
            GET_CLASS_LABEL = link("lf_get_class_label", ADDRESS, JAVA_LONG, ADDRESS),
            SCORE = link("lf_score", BATCH_PARAMETERS),
            ENCODE = link("lf_encode", BATCH_PARAMETERS),
            SCORE_ENCODED = link("lf_score_encoded", BATCH_PARAMETERS),
            DECIDE = link("lf_decide", ADDRESS, JAVA_LONG, ADDRESS, JAVA_LONG, ADDRESS),
            CREATE_REASON_CODES =
                    link("lf_create_reason_codes", ADDRESS, ADDRESS, ADDRESS, JAVA_LONG, ADDRESS),
            FIND_REASONS = link(
                    "lf_find_reasons", ADDRESS, ADDRESS, JAVA_LONG, JAVA_LONG, ADDRESS, JAVA_LONG, ADDRESS),
            GET_REASON_COUNT = link("lf_get_reason_count", ADDRESS, ADDRESS),
            GET_REASON = link("lf_get_reason", ADDRESS, JAVA_LONG, ADDRESS),
            FREE_MODEL = link("lf_free_model", FunctionDescriptor.ofVoid(ADDRESS)),
            FREE_REASON_CODES = link("lf_free_reason_codes", FunctionDescriptor.ofVoid(ADDRESS)),
            FREE_REASONS = link("lf_free_reasons", FunctionDescriptor.ofVoid(ADDRESS));

    final long featureCount;
    final long classCount;
    /** The index of the favourable class, or -1 if the model does not state one. */
    final long favourableClass;

    /** Owns the handles, so that a call after {@link #close} throws rather than reads freed memory. */
    private final Arena arena = Arena.ofShared();
    private final MemorySegment handle;
    private final MemorySegment reasonCodes;

    Model(Path path, Map<String, String> codesByFeature) {
        try (var scratch = Arena.ofConfined()) {
            var output = scratch.allocate(JAVA_LONG, 3);
            call(LOAD_MODEL, scratch.allocateFrom(path.toString()), output);
            handle = adoptHandle(output, arena, FREE_MODEL);
            var features = allocateStrings(scratch, List.copyOf(codesByFeature.keySet()));
            var codes = allocateStrings(scratch, List.copyOf(codesByFeature.values()));
            call(CREATE_REASON_CODES, handle, features, codes, (long) codesByFeature.size(), output);
            reasonCodes = adoptHandle(output, arena, FREE_REASON_CODES);
            call(GET_SCHEMA, handle, output);
            featureCount = output.getAtIndex(JAVA_LONG, 0);
            classCount = output.getAtIndex(JAVA_LONG, 1);
            favourableClass = output.getAtIndex(JAVA_LONG, 2);
        } catch (RuntimeException exception) {
            arena.close();
            throw exception;
        }
    }

    /** An array of {@code LfValue}, from rows of null, Double, Integer, Long, Boolean or text. */
    static MemorySegment allocateValues(Arena arena, List<String> names, List<? extends Object[]> rows) {
        var nativeNames = allocateStrings(arena, names);
        var values = arena.allocate(VALUE, (long) rows.size() * names.size());
        long index = 0;
        for (var row : rows) {
            if (row.length != names.size()) {
                throw new IllegalArgumentException("a row's length differs from the header's");
            }
            for (int column = 0; column < row.length; column++) {
                var value = values.asSlice(index++ * VALUE.byteSize(), VALUE);
                value.set(ADDRESS, 0, nativeNames.getAtIndex(ADDRESS, column));
                value.set(JAVA_INT, 8, writeValue(arena, value, row[column]));
            }
        }
        return values;
    }

    /** Writes {@code cell} to its field of an {@code LfValue}, and returns its kind. */
    private static int writeValue(Arena arena, MemorySegment value, Object cell) {
        return switch (cell) {
            case null -> VALUE_MISSING;
            case Double number -> {
                value.set(JAVA_DOUBLE, 16, number);
                yield VALUE_NUMBER;
            }
            case Integer _, Long _ -> {
                value.set(JAVA_LONG, 24, ((Number) cell).longValue());
                yield VALUE_INTEGER;
            }
            case Boolean flag -> {
                value.set(JAVA_LONG, 24, flag ? 1 : 0);
                yield VALUE_BOOL;
            }
            default -> {
                value.set(ADDRESS, 32, arena.allocateFrom(cell.toString()));
                yield VALUE_TEXT;
            }
        };
    }

    void score(long rowCount, MemorySegment values, MemorySegment probabilities) {
        callBatch(SCORE, rowCount, values, VALUE.byteSize(), probabilities);
    }

    void encode(long rowCount, MemorySegment values, MemorySegment encoded) {
        callBatch(ENCODE, rowCount, values, VALUE.byteSize(), encoded);
    }

    void scoreEncoded(long rowCount, MemorySegment encoded, MemorySegment probabilities) {
        callBatch(SCORE_ENCODED, rowCount, encoded, Double.BYTES, probabilities);
    }

    /** The index of the decided class, from one row's probabilities. */
    long decide(MemorySegment probabilities) {
        try (var scratch = Arena.ofConfined()) {
            var output = scratch.allocate(JAVA_LONG);
            call(DECIDE, handle, 1L, probabilities, probabilities.byteSize() / Double.BYTES, output);
            return output.get(JAVA_LONG, 0);
        }
    }

    String getClassLabel(long classIndex) {
        try (var scratch = Arena.ofConfined()) {
            var output = scratch.allocate(ADDRESS);
            call(GET_CLASS_LABEL, handle, classIndex, output);
            return readString(output.get(ADDRESS, 0));
        }
    }

    /** Why one encoded row's probability of the class is not higher, the main reason first. */
    List<Reason> findReasons(MemorySegment encoded, long classIndex, long maxCount) {
        try (var scratch = Arena.ofConfined()) {
            var output = scratch.allocate(REASON);
            long length = encoded.byteSize() / Double.BYTES;
            call(FIND_REASONS, handle, encoded, length, classIndex, reasonCodes, maxCount, output);
            var found = adoptHandle(output, scratch, FREE_REASONS);
            call(GET_REASON_COUNT, found, output);
            var reasons = new ArrayList<Reason>();
            for (long index = 0, count = output.get(JAVA_LONG, 0); index < count; index++) {
                call(GET_REASON, found, index, output);
                reasons.add(new Reason(
                        readString(output.get(ADDRESS, 0)),
                        readString(output.get(ADDRESS, 8)),
                        readString(output.get(ADDRESS, 16)),
                        output.get(JAVA_DOUBLE, 24)));
            }
            return reasons;
        }
    }

    @Override
    public void close() {
        arena.close();
    }

    private static MethodHandle link(String name, MemoryLayout... parameters) {
        return link(name, FunctionDescriptor.of(JAVA_INT, parameters));
    }

    private static MethodHandle link(String name, FunctionDescriptor descriptor) {
        var symbol = SymbolLookup.loaderLookup().find(name).orElseThrow();
        return Linker.nativeLinker().downcallHandle(symbol, descriptor);
    }

    /** The scoring functions use {@code invokeExact}, which boxes nothing. */
    private void callBatch(
            MethodHandle function, long rowCount, MemorySegment input, long elementSize, MemorySegment output) {
        long inputLength = input.byteSize() / elementSize, outputLength = output.byteSize() / Double.BYTES;
        int status;
        try {
            status = (int) function.invokeExact(handle, rowCount, input, inputLength, output, outputLength);
        } catch (Throwable cause) {
            throw new IllegalStateException(cause);
        }
        checkStatus(status);
    }

    private static void call(MethodHandle function, Object... arguments) {
        checkStatus((int) invoke(function, arguments));
    }

    private static Object invoke(MethodHandle function, Object... arguments) {
        try {
            return function.invokeWithArguments(arguments);
        } catch (Throwable cause) {
            throw new IllegalStateException(cause);
        }
    }

    private static void checkStatus(int status) {
        if (status != 0) {
            throw new StatusException(status, readString((MemorySegment) invoke(GET_LAST_ERROR)));
        }
    }

    /** The handle in {@code output}, which is freed when {@code owner} closes. */
    private static MemorySegment adoptHandle(MemorySegment output, Arena owner, MethodHandle free) {
        return output.get(ADDRESS, 0).reinterpret(owner, pointer -> invoke(free, pointer));
    }

    private static MemorySegment allocateStrings(Arena arena, List<String> strings) {
        var pointers = arena.allocate(ADDRESS, strings.size());
        for (int index = 0; index < strings.size(); index++) {
            pointers.setAtIndex(ADDRESS, index, arena.allocateFrom(strings.get(index)));
        }
        return pointers;
    }

    private static String readString(MemorySegment pointer) {
        return pointer.reinterpret(Long.MAX_VALUE).getString(0);
    }
}
