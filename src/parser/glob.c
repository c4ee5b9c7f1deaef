// `glob("PATTERN")` in a sweep.
#include "base/system.h"
#include "parser/schema.h"

#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

// The library tells of a folder that it cannot read only through a callback with no context.
static _Thread_local Error unreadable;

static int note_unreadable(const char *folder, int cause) {
    if (cause == ENOENT || cause == ENOTDIR)
        return 0;
    error_format(&unreadable, "cannot read the folder %s: %s", folder, strerror(cause));
    return 1;
}

static void free_matches(void *matches) {
    globfree(matches);
}

// Escapes the wildcards in the name of the job's folder.
static const char *escaped(Arena *arena, const char *text, size_t length) {
    char *copy = arena_allocate(arena, 2 * length + 1, 1);
    for (size_t i = 0, end = 0; i < length; i++) {
        if (strchr("*?[]\\", text[i]))
            copy[end++] = '\\';
        copy[end++] = text[i];
    }
    return copy;
}

typedef LIST(struct stat) Results;

static void add_if_there(Arena *arena, Results *results, const char *path) {
    struct stat file;
    if (stat(path, &file) == 0)
        LIST_PUSH(arena, *results, file);
}

// Lists the job's results, which a pattern must not match. That includes those of the other shards,
// or a shard that starts late would have more points. `node` has the path, or else the command
// line. What is wrong with it is not reported here.
static void add_results(const Schema *schema, const YamlNode *node, Results *results) {
    Job job = *schema->job;
    Diagnostics discarded = {schema->arena, schema->diagnostics->source};
    Schema again = *schema;
    again.job = &job;
    again.diagnostics = &discarded;
    job.output_names_shard = false;
    for (int shard = 0; shard < (job.output_names_shard ? schema->overrides->shard.count : 1);
         shard++) {
        const char *path = schema_output_path(&again, node, shard);
        if (!path)
            return;
        add_if_there(schema->arena, results, path);
        add_if_there(schema->arena, results,
                     arena_format(schema->arena, "%s" JOB_FAILED_SUFFIX, path));
    }
}

// Under --output, the file that the job names may hold an earlier run's result.
static Results find_results(const Schema *schema) {
    Results results = {0};
    if (schema->overrides->output_file)
        add_results(schema, NULL, &results);
    if (schema->output_node)
        add_results(schema, schema->output_node, &results);
    return results;
}

static bool is_result(const char *path, const Results *results) {
    size_t length = strlen(path);
    size_t suffix = strlen(TEMPORARY_SUFFIX);
    if (length > suffix && strcmp(path + length - suffix, TEMPORARY_SUFFIX) == 0)
        return true;
    struct stat file;
    if (results->count == 0 || stat(path, &file) != 0)
        return false;
    LIST_EACH(result, *results)
        if (result->st_dev == file.st_dev && result->st_ino == file.st_ino)
            return true;
    return false;
}

static int compare_bytes(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

// Each value is the match without its first `folder_length` bytes.
static void keep_matches(Schema *schema, SweepKey *key, const glob_t *matches,
                         size_t folder_length) {
    Results results = find_results(schema);
    key->is_matched = true;
    key->texts = ARENA_NEW(schema->arena, const char *, matches->gl_pathc);
    for (size_t i = 0; i < matches->gl_pathc && key->count <= SWEEP_MAX_POINTS; i++)
        if (!is_result(matches->gl_pathv[i], &results))
            key->texts[key->count++] = matches->gl_pathv[i] + folder_length;
    qsort((void *)key->texts, (size_t)key->count, sizeof *key->texts, compare_bytes);
}

// The pattern as the job's other paths would be read, or NULL.
static const char *read_pattern(Schema *schema, const Expr *call) {
    const Expr *argument = call->children.count == 1 ? expr_child(call, 0) : NULL;
    if (!argument || argument->kind != EXPR_STRING)
        return schema_fail(schema, call->span,
                           "glob takes one pattern in quotes, as in glob(\"runs/*.h5\")");
    YamlNode node = {.kind = YAML_SCALAR, .span = argument->span, .text = argument->text};
    const char *pattern = schema_expand(schema, node.text, &node);
    return schema_refuse_swept(schema, argument->span, "a pattern") ? NULL : pattern;
}

void schema_read_glob(Schema *schema, SweepKey *key, const Expr *call) {
    const char *pattern = read_pattern(schema, call);
    const char *located = schema_locate(schema, pattern, &(YamlNode){.span = call->span});
    if (!located)
        return;
    bool from_home = strncmp(pattern, "~/", 2) == 0;
    size_t folder_length = strlen(located) - strlen(pattern + from_home);
    const char *whole = arena_format(
        schema->arena, "%s%s", escaped(schema->arena, located, folder_length), pattern + from_home);
    glob_t *matches = arena_defer(schema->arena, sizeof *matches, free_matches);
    int outcome = glob(whole, GLOB_NOSORT, note_unreadable, matches);
    if (outcome == GLOB_NOSPACE)
        arena_exhausted(schema->arena);
    if (outcome == GLOB_ABORTED) {
        schema_error(schema, call->span, "%s", unreadable.message);
        return;
    }
    keep_matches(schema, key, matches, from_home ? 0 : folder_length);
    if (key->count == 0)
        schema_error(schema, call->span, "nothing matches %s%s", located,
                     matches->gl_pathc > 0 ? " but the job's own output" : "");
}
