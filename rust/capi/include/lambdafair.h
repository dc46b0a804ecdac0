// The C interface of lambdafair. Generated from rust/capi; do not edit.
//
// - A function that can fail returns an LfStatus, and lf_get_last_error() then has the message.
//   After a failure its outputs are unspecified, except that a handle output is NULL.
// - Handles are immutable: any number of threads may use one until it is freed.
// - Strings are NUL-terminated UTF-8. One that the library returns lives as long as its handle.
// - A length counts elements. An array may be NULL only if its length is 0.
// - NULL, misaligned pointers and wrong lengths are errors. Any other pointer must be valid for
//   its stated length, and an output must not overlap another argument.

#ifndef LAMBDAFAIR_H
#define LAMBDAFAIR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// An `LfValue` without a value.
#define LF_VALUE_MISSING 0

// An `LfValue` in `number`. NaN is missing, and infinity is an error.
#define LF_VALUE_NUMBER 1

// An `LfValue` in `integer`, which keeps every digit when it is a category.
#define LF_VALUE_INTEGER 2

// An `LfValue` that is true unless `integer` is 0.
#define LF_VALUE_BOOL 3

// An `LfValue` in `text`: a category, or a plain number.
#define LF_VALUE_TEXT 4

// The outcome of a call.
typedef enum LfStatus {
  // Success.
  LF_STATUS_OK = 0,
  // A NULL pointer, invalid UTF-8, a wrong length, an index out of range or a bad reason code.
  LF_STATUS_INVALID_ARGUMENT = 1,
  // The model file could not be read.
  LF_STATUS_IO = 2,
  // The model file is damaged, too large, of a newer format or not a model.
  LF_STATUS_INVALID_MODEL = 3,
  // A row lacks a feature, repeats one, or holds a value that its feature cannot take.
  LF_STATUS_INVALID_ROW = 4,
  // The model cannot give what was asked for, such as reasons from a neural network.
  LF_STATUS_UNSUPPORTED = 5,
  // A bug in the library.
  LF_STATUS_INTERNAL = 6,
} LfStatus;

// What a reason says about the row's value, with the row's other values fixed.
typedef enum LfDirection {
  // A higher number raises the probability, and no lower one does.
  LF_DIRECTION_LOW = 0,
  // A lower number raises the probability, and no higher one does.
  LF_DIRECTION_HIGH = 1,
  // Numbers on both sides raise the probability, or on neither.
  LF_DIRECTION_NEUTRAL = 2,
  // The value is missing.
  LF_DIRECTION_MISSING = 3,
  // The value is a category.
  LF_DIRECTION_CATEGORY = 4,
} LfDirection;

// A loaded model.
typedef struct LfModel LfModel;

// A mapping from a model's features to reason codes.
typedef struct LfReasonCodes LfReasonCodes;

// One row's reasons, the main one first.
typedef struct LfReasons LfReasons;

// The dimensions of a model.
typedef struct LfSchema {
  // The number of features that the model reads, and so of values in an encoded row.
  size_t feature_count;
  // The number of classes, and so of probabilities per row.
  size_t class_count;
  // The index of the favourable class, or -1 if the model does not state one.
  ptrdiff_t favourable_class;
} LfSchema;

// One feature of a model.
typedef struct LfFeature {
  // The name of its column.
  const char *name;
  // The number of listed categories. Encoded, 0 is a missing category, `index + 1` a listed
  // one, and `category_count + 1` any other.
  size_t category_count;
  // False for a numeric feature, which is encoded as itself, with NaN for a missing value.
  bool is_categorical;
  // Whether training had unlisted categories. If not, the last code means an unseen category.
  bool is_pooled;
} LfFeature;

// One reason. Its strings belong to the `LfReasons`.
typedef struct LfReason {
  // The reason code. A feature without one is its own code.
  const char *code;
  // Of the code's features, the one that lowered the probability most.
  const char *feature;
  // Such as "income of 26,100 is low".
  const char *text;
  // The summed contribution of the code's features to the probability; negative.
  double contribution;
  // What `text` says about the value.
  enum LfDirection direction;
} LfReason;

// One named value of a raw row. It is read as the Python package reads a table's cell.
typedef struct LfValue {
  // The name of the column.
  const char *name;
  // One of the `LF_VALUE_` constants, which selects the field that is read.
  uint32_t kind;
  // For `LF_VALUE_NUMBER`.
  double number;
  // For `LF_VALUE_INTEGER` and `LF_VALUE_BOOL`.
  int64_t integer;
  // For `LF_VALUE_TEXT`.
  const char *text;
} LfValue;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Reads and checks the model file at `path`. Free `*model` with `lf_free_model`.
enum LfStatus lf_load_model(const char *path, struct LfModel **model);

// The same from the file's content, which is not needed after the call.
enum LfStatus lf_load_model_from_bytes(const uint8_t *bytes, size_t length, struct LfModel **model);

// Frees a model that no thread is using. NULL is ignored.
void lf_free_model(struct LfModel *model);

// Writes the model's dimensions.
enum LfStatus lf_get_schema(const struct LfModel *model, struct LfSchema *schema);

// Describes the feature at `feature_index` of an encoded row.
enum LfStatus lf_get_feature(const struct LfModel *model,
                             size_t feature_index,
                             struct LfFeature *feature);

// Writes the name of a feature's category, whose code is `category_index + 1`.
enum LfStatus lf_get_category(const struct LfModel *model,
                              size_t feature_index,
                              size_t category_index,
                              const char **category);

// Writes the label of a class as text, such as "1", "true" or "approved".
enum LfStatus lf_get_class_label(const struct LfModel *model,
                                 size_t class_index,
                                 const char **label);

// Maps `features[i]` to `codes[i]`, for `length` pairs. Several features may share a code.
//
// Free `*reason_codes` with `lf_free_reason_codes`.
enum LfStatus lf_create_reason_codes(const struct LfModel *model,
                                     const char *const *features,
                                     const char *const *codes,
                                     size_t length,
                                     struct LfReasonCodes **reason_codes);

// Frees a mapping that no thread is using. NULL is ignored.
void lf_free_reason_codes(struct LfReasonCodes *reason_codes);

// Finds up to `max_count` reasons why one encoded row's probability of the class at index
// `favourable_class` is not higher, whatever its decision. `reason_codes` may be NULL.
//
// Free `*reasons` with `lf_free_reasons`.
enum LfStatus lf_find_reasons(const struct LfModel *model,
                              const double *encoded,
                              size_t encoded_length,
                              size_t favourable_class,
                              const struct LfReasonCodes *reason_codes,
                              size_t max_count,
                              struct LfReasons **reasons);

// Writes the number of reasons, which may be 0.
enum LfStatus lf_get_reason_count(const struct LfReasons *reasons, size_t *count);

// Writes the reason at `index`.
enum LfStatus lf_get_reason(const struct LfReasons *reasons, size_t index, struct LfReason *reason);

// Frees reasons and their strings. NULL is ignored.
void lf_free_reasons(struct LfReasons *reasons);

// Writes `row_count` x `class_count` probabilities of rows of named values.
//
// Each row has `values_length / row_count` values, in any order. Names that the model does not
// read are ignored. A feature that it reads must be given, as `LF_VALUE_MISSING` if need be.
enum LfStatus lf_score(const struct LfModel *model,
                       size_t row_count,
                       const struct LfValue *values,
                       size_t values_length,
                       double *probabilities,
                       size_t probabilities_length);

// Writes `row_count` x `feature_count` encoded values of rows as `lf_score` takes them.
enum LfStatus lf_encode(const struct LfModel *model,
                        size_t row_count,
                        const struct LfValue *values,
                        size_t values_length,
                        double *encoded,
                        size_t encoded_length);

// Writes `row_count` x `class_count` probabilities of encoded rows; see `LfFeature`.
enum LfStatus lf_score_encoded(const struct LfModel *model,
                               size_t row_count,
                               const double *encoded,
                               size_t encoded_length,
                               double *probabilities,
                               size_t probabilities_length);

// Writes the index of each row's decided class to `class_indices`, which has `row_count` elements.
//
// It applies the model's saved cutoff; without one, it picks the most probable class.
enum LfStatus lf_decide(const struct LfModel *model,
                        size_t row_count,
                        const double *probabilities,
                        size_t probabilities_length,
                        size_t *class_indices);

// The message of this thread's latest failed call, valid until its next one. Never NULL.
const char *lf_get_last_error(void);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* LAMBDAFAIR_H */
