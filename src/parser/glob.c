// Patterns of file names: `glob("PATTERN")` in a sweep, and an input's `files`.
#include "base/numbers.h"
#include "base/system.h"
#include "parser/schema.h"

#include <ctype.h>
#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define DIGITS "0123456789"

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
    if (schema->job->output_node)
        add_results(schema, schema->job->output_node, &results);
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
    return LIST_ANY(result, *results,
                    result->st_dev == file.st_dev && result->st_ino == file.st_ino);
}

static int compare_bytes(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

// Runs of digits count as numbers, so that snap_20 comes before snap_100. strverscmp would take
// those with leading zeros for fractions.
static int compare_naturally(const void *left, const void *right) {
    const char *a = *(const char *const *)left;
    const char *b = *(const char *const *)right;
    while (*a && *b) {
        size_t length = 1;
        if (isdigit((unsigned char)*a) && isdigit((unsigned char)*b)) {
            a += strspn(a, "0");
            b += strspn(b, "0");
            length = strspn(a, DIGITS);
            if (length != strspn(b, DIGITS))
                return COMPARE(length, strspn(b, DIGITS));
        }
        int order = memcmp(a, b, length);
        if (order != 0)
            return order;
        a += length;
        b += length;
    }
    return *a || *b ? COMPARE(*a != 0, *b != 0) : compare_bytes(left, right);
}

// Reads a number as printf writes it, such as 0.25 or 1e-05, and moves past it. A hyphen before it
// is a sign unless it follows a word, as in snap-10.
static long double take_real(const char *name, const char **at) {
    const char *start = *at;
    const char *end = start + strspn(start, DIGITS);
    if (end[0] == '.' && isdigit((unsigned char)end[1]))
        end += 1 + strspn(end + 1, DIGITS);
    if (end[0] == 'e' && (end[1] == '-' || end[1] == '+') && isdigit((unsigned char)end[2]))
        end += 2 + strspn(end + 2, DIGITS);
    *at = end;
    bool is_negative =
        start > name && start[-1] == '-' && (start - 1 == name || strchr("/_=", start[-2]));
    long double size = strtold(label_format("%.*s", (int)(end - start), start).chars, NULL);
    return is_negative ? -size : size;
}

// Whether two names in natural order might be the other way round if their numbers were reals.
static bool differ_as_reals(const char *first, const char *second) {
    for (const char *a = first, *b = second; *a && *b;) {
        if (isdigit((unsigned char)*a) && isdigit((unsigned char)*b)) {
            long double left = take_real(first, &a);
            long double right = take_real(second, &b);
            if (left != right)
                return left > right;
        } else if (*a++ != *b++) {
            // In x-1 beside x0 the hyphen is a sign after all, and x-2 may have come before.
            return a[-1] == '-' && isdigit((unsigned char)*a) && isdigit((unsigned char)b[-1]);
        }
    }
    return false;
}

typedef struct Matches {
    Names paths;          // from the working directory, in no order
    const char *located;  // the pattern, likewise
    size_t folder_length; // of the job's folder, with which each starts
    Names results;        // which were left out
} Matches;

static bool match(Schema *schema, const char *pattern, const YamlNode *node, Matches *matches) {
    const char *located = schema_locate(schema, pattern, node);
    if (!located)
        return false;
    bool from_home = strncmp(pattern, "~/", 2) == 0;
    size_t folder_length = strlen(located) - strlen(pattern + from_home);
    const char *whole = arena_format(
        schema->arena, "%s%s", escaped(schema->arena, located, folder_length), pattern + from_home);
    glob_t *found = arena_defer(schema->arena, sizeof *found, free_matches);
    int outcome = glob(whole, GLOB_NOSORT, note_unreadable, found);
    if (outcome == GLOB_NOSPACE)
        arena_exhausted(schema->arena);
    if (outcome == GLOB_ABORTED)
        return schema_fail(schema, node ? node->span : (Span){0}, "%s", unreadable.message);
    Results results = find_results(schema);
    *matches = (Matches){.located = located, .folder_length = from_home ? 0 : folder_length};
    for (size_t i = 0; i < found->gl_pathc; i++) {
        if (is_result(found->gl_pathv[i], &results))
            LIST_PUSH(schema->arena, matches->results, found->gl_pathv[i]);
        else
            LIST_PUSH(schema->arena, matches->paths, found->gl_pathv[i]);
    }
    return true;
}

bool schema_match_files(Schema *schema, const char *pattern, const YamlNode *node, Input *input) {
    Matches matches;
    if (!match(schema, pattern, node, &matches))
        return false;
    LIST_SORT(matches.paths, compare_naturally);
    const char **paths = matches.paths.items;
    for (int i = 1; i < matches.paths.count; i++)
        if (differ_as_reals(paths[i - 1], paths[i]))
            return schema_fail(schema, node ? node->span : (Span){0},
                               "the order of %s and %s depends on whether their numbers are "
                               "whole or real; list the files in the order that you mean",
                               paths[i - 1], paths[i]);
    input->files = matches.paths;
    input->skipped = matches.results;
    return true;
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
    Matches matches;
    if (!match(schema, read_pattern(schema, call), &(YamlNode){.span = call->span}, &matches))
        return;
    LIST_EACH(path, matches.paths)
        *path += matches.folder_length;
    LIST_SORT(matches.paths, compare_bytes);
    key->is_matched = true;
    key->texts = matches.paths.items;
    key->count = (int)smaller(matches.paths.count, SWEEP_MAX_POINTS + 1);
    key->skipped = matches.results;
    if (key->count == 0)
        schema_error(schema, call->span, "nothing matches %s%s", matches.located,
                     matches.results.count ? " but the job's own output" : "");
}
