// Reading typed values from the YAML tree, for the files that read the sections of a job. Every
// function reports what is wrong and returns false or NULL.
#pragma once

#include "base/table.h"
#include "parser/job.h"

typedef struct Schema {
    Diagnostics *diagnostics;
    Arena *arena;
    const Overrides *overrides;
    bool relocating; // an input is located again, at another point of a sweep
    Job *job;
    int tokens;        // in all expressions, once schema_check_limits has counted them
    Table params;      // by name
    Keys keys;         // those that schema_expand has met
    const char *shard; // what ${shard} stands for, while the output's path is read
} Schema;

#define schema_error(schema, ...) diagnostics_error((schema)->diagnostics, __VA_ARGS__)
#define schema_hint(schema, ...) diagnostics_hint((schema)->diagnostics, __VA_ARGS__)
#define schema_fail(schema, ...) (schema_error(schema, __VA_ARGS__), NULL)
#define schema_fail_with_hint(schema, ...) (schema_hint(schema, __VA_ARGS__), NULL)

// `what` names the place in messages. An absent node (NULL) gives false without a report.
bool schema_expect(Schema *schema, const YamlNode *node, YamlKind kind, const char *what);

// Reports each key that is not in the NULL-terminated list, and gives whether there was none.
bool schema_check_keys(Schema *schema, const YamlNode *mapping, const char *const *keys,
                       const char *what);

// The position of the node's text in `words`, or -1.
int schema_word(Schema *schema, const YamlNode *node, const char *const *words, const char *what);

// A whole number, not negative.
bool schema_count(Schema *schema, const YamlNode *node, const char *what, int64_t *count);

const Expr *schema_expression(Schema *schema, const YamlNode *node, const char *what);

// The node itself if it is a sequence; a sequence of one if it is a scalar.
const YamlNode *schema_list(Schema *schema, const YamlNode *node, const char *what);

// The last value that the command line gave to `name`, or NULL.
const char *schema_override(const Assignments *assignments, const char *name);

// paths.c: replaces each ${NAME}. `node` is NULL for text from the command line.
const char *schema_expand(Schema *schema, const char *text, const YamlNode *node);

// paths.c: an expanded path as seen from the working directory.
const char *schema_locate(Schema *schema, const char *path, const YamlNode *node);

// sweep.c: the keys become params before any path is read, and get their values after the output's.
void schema_declare_sweep(Schema *schema, const YamlNode *sweep);
void schema_read_sweep(Schema *schema, const YamlNode *sweep);

// sweep.c: notes which swept params an expression names.
void schema_note_names(Schema *schema, const Expr *expr);

// sweep.c: reports it if the path that was just expanded has swept params, and forgets them.
bool schema_refuse_swept(Schema *schema, Span span, const char *what);

// limits.c: whether the steps and expressions are within their limits. It stops at the first.
bool schema_check_limits(Schema *schema, const YamlNode *root);

// expansion.c: false if the functions, with their calls in those sections, expand past the limit.
bool schema_check_expansion(Schema *schema, const YamlNode *functions,
                            const YamlNode *const *sections, int count);

// output.c: the path in `node`, or else that of --output, for that shard; or NULL.
const char *schema_output_path(Schema *schema, const YamlNode *node, int shard);

// glob.c: gives the input the files that an expanded pattern matches, as seen from the working
// directory and in natural order. `node` is NULL for text from the command line.
bool schema_match_files(Schema *schema, const char *pattern, const YamlNode *node, Input *input);

// output.c: once the inputs are read, notes which of them are saved as they are.
void schema_note_saved_inputs(Schema *schema);

// labels.c: reads `dims` and `attrs`.
void schema_read_labels(Schema *schema, const YamlNode *mapping, Saved *saved);

// glob.c: gives a key the paths that `glob("PATTERN")` matches.
void schema_read_glob(Schema *schema, SweepKey *key, const Expr *call);

void schema_read_inputs(Schema *schema, const YamlNode *inputs);       // inputs.c
void schema_read_functions(Schema *schema, const YamlNode *functions); // functions.c
void schema_read_steps(Schema *schema, const YamlNode *steps);         // steps.c
void schema_read_output(Schema *schema, const YamlNode *output);       // output.c
