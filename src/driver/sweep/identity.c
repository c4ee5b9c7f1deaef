#include "driver/sweep/identity.h"

#include "base/hash.h"
#include "base/system.h"
#include "base/table.h"
#include "io/input/changes.h"

#include <inttypes.h>
#include <limits.h>
#include <time.h>

// Beyond MAX_LISTED values of one param or input, a single digest replaces their fields.
enum { MAX_LISTED = 1000, MAX_DIFFERENCES = 4 };

#define CHECKSUM_SUBJECT "the checksum of input "
#define INODES_SUBJECT "the inodes of input "
#define FILE_SUBJECT "the inode and checksum of "

static void add_field(Arena *arena, Identity *identity, const char *subject, const char *value) {
    LIST_PUSH(arena, identity->fields,
              ((IdentityField){subject, arena_format(arena, "%s", value)}));
}

static const char *describe_file(Arena *arena, const struct stat *file) {
    char time[32] = "";
    struct tm fields;
    if (gmtime_r(&file->st_mtim.tv_sec, &fields))
        strftime(time, sizeof time, "%Y-%m-%dT%H:%M:%S", &fields);
    return arena_format(arena, "%" PRId64 " bytes from %s.%09ldZ", (int64_t)file->st_size, time,
                        file->st_mtim.tv_nsec);
}

static const char *describe_dataset(Arena *arena, const Dataset *dataset) {
    char absolute[PATH_MAX];
    const char *text = arena_format(arena, "%s:%s (%s", path_absolute(dataset->file, absolute),
                                    dataset->name, describe_file(arena, &dataset->named));
    uint64_t digest = HASH_START;
    LIST_EACH(other, dataset->others)
        digest = hash_string(digest, describe_file(arena, &other->status));
    if (dataset->others.count > 0)
        text =
            arena_format(arena, "%s; %d linked file%s, whose sizes and times come to %016" PRIx64,
                         text, dataset->others.count, plural(dataset->others.count), digest);
    return arena_format(arena, "%s)", text);
}

// A param or an input that may differ between points. `describe` gives its value at one.
typedef struct FieldSeries {
    const SweepAnalysis *analysis;
    const char *subject;
    Keys keys;
    const char *(*describe)(Arena *arena, const SweepAnalysis *analysis, int index, int point);
    int index;
} FieldSeries;

static void add_series(Arena *arena, Identity *identity, FieldSeries series) {
    const Points *points = &series.analysis->points;
    int count = points_combinations(points, series.keys);
    uint64_t digest = HASH_START;
    Arena *scratch = arena_nested(arena);
    if (series.keys)
        add_field(arena, identity, series.subject,
                  arena_format(scratch, "swept over %d value%s", count, plural(count)));
    for (int i = 0; i < count; i++) {
        const char *value = series.describe(scratch, series.analysis, series.index,
                                            points_first_with(points, series.keys, i));
        if (i < MAX_LISTED)
            add_field(arena, identity,
                      series.keys ? arena_format(arena, "value %d of %s", i, series.subject)
                                  : series.subject,
                      value);
        else
            digest = hash_string(digest, value);
        arena_reset(scratch);
    }
    if (count > MAX_LISTED)
        add_field(arena, identity,
                  arena_format(arena, "the digest of the later values of %s", series.subject),
                  arena_format(scratch, "%016" PRIx64, digest));
    arena_release(scratch);
}

static const char *describe_param(Arena *arena, const SweepAnalysis *analysis, int index,
                                  int point) {
    const Param *param = &analysis->points.job->params.items[index];
    return param->level > 0 ? points_text(arena, &analysis->points, point, param->level - 1)
                            : param->text;
}

static const char *describe_input(Arena *arena, const SweepAnalysis *analysis, int index,
                                  int point) {
    return describe_dataset(arena, input_files_at(&analysis->files, point, index));
}

Identity identity_of(Arena *arena, const SweepAnalysis *analysis) {
    const Job *job = analysis->points.job;
    Identity identity = {analysis->source->text};
    for (int i = 0; i < job->params.count; i++) {
        const Param *param = &job->params.items[i];
        add_series(arena, &identity,
                   (FieldSeries){analysis, arena_format(arena, "param '%s'", param->name.text),
                                 param->level > 0 ? 1U << (param->level - 1) : 0, describe_param,
                                 i});
    }
    for (int i = 0; i < job->inputs.count; i++) {
        const Input *input = &job->inputs.items[i];
        if (input_files_at(&analysis->files, 0, i))
            add_series(arena, &identity,
                       (FieldSeries){analysis, arena_format(arena, "input '%s'", input->name.text),
                                     input->keys, describe_input, i});
    }
    return identity;
}

static NeededFiles files_of_input(Arena *arena, const SweepAnalysis *analysis, int input,
                                  PointRange points) {
    const Points *all = &analysis->points;
    Keys keys = all->job->inputs.items[input].keys;
    bool *is_listed = ARENA_NEW(arena, bool, (size_t)points_combinations(all, keys));
    NeededFiles files = {0};
    for (int point = points.first; point < points.first + points.count; point++) {
        const Dataset *dataset = input_files_at(&analysis->files, point, input);
        bool *listed = &is_listed[points_combination_at(all, keys, point)];
        if (dataset && !*listed)
            changes_list_files(arena, dataset, &files);
        *listed = true;
    }
    return files;
}

static IdentityField input_field(Arena *arena, const char *subject, const Input *input,
                                 uint64_t digest) {
    return (IdentityField){arena_format(arena, "%s'%s'", subject, input->name.text),
                           arena_format(arena, "%016" PRIx64, digest)};
}

static const char *value_in(const Identity *identity, const char *subject) {
    LIST_EACH(field, identity->fields)
        if (strcmp(field->subject, subject) == 0)
            return field->value;
    return "";
}

static Status sum_files(Arena *arena, const Input *input, NeededFiles files, IdentityField *field,
                        Error *error) {
    uint64_t digest = HASH_START;
    LIST_EACH(file, files) {
        uint64_t checksum = 0;
        TRY(changes_checksum(*file, &checksum, error));
        digest = hash_word(digest, (int64_t)checksum);
    }
    *field = input_field(arena, CHECKSUM_SUBJECT, input, digest);
    return STATUS_OK;
}

uint64_t identity_of_inodes(NeededFiles files) {
    uint64_t digest = HASH_START;
    LIST_EACH(file, files)
        digest = hash_word(
            hash_word(hash_word(digest, (int64_t)file->status.st_ino), file->status.st_ctim.tv_sec),
            file->status.st_ctim.tv_nsec);
    return digest;
}

Status identity_add_checksums(Arena *arena, const SweepAnalysis *analysis, PointRange points,
                              const Identity *earlier, Identity *identity, Error *error) {
    const Job *job = analysis->points.job;
    for (int i = 0; i < job->inputs.count; i++) {
        const Input *input = &job->inputs.items[i];
        NeededFiles files = files_of_input(arena, analysis, i, points);
        if (files.count == 0)
            continue;
        IdentityField inodes = input_field(arena, INODES_SUBJECT, input, identity_of_inodes(files));
        IdentityField checksum = input_field(arena, CHECKSUM_SUBJECT, input, 0);
        if (strcmp(value_in(earlier, inodes.subject), inodes.value) == 0)
            checksum.value = value_in(earlier, checksum.subject);
        else
            TRY(sum_files(arena, input, files, &checksum, error));
        LIST_PUSH(arena, identity->fields, inodes);
        LIST_PUSH(arena, identity->fields, checksum);
    }
    return STATUS_OK;
}

static NeededFiles files_of_points(Arena *arena, const SweepAnalysis *analysis, PointRange points) {
    NeededFiles files = {0};
    for (int i = 0; i < analysis->points.job->inputs.count; i++) {
        NeededFiles own = files_of_input(arena, analysis, i, points);
        LIST_EXTEND(arena, files, own);
    }
    return files;
}

void identity_add_shared_files(Arena *arena, const SweepAnalysis *analysis, PointRange points,
                               double most_bytes, Identity *identity) {
    int end = points.first + points.count;
    PointRange others[] = {{0, points.first}, {end, analysis->points.count - end}};
    Table shared = {0};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        NeededFiles files = files_of_points(arena, analysis, others[i]);
        LIST_EACH(file, files)
            table_add(arena, &shared, file->path);
    }
    Table listed = {0};
    NeededFiles own = files_of_points(arena, analysis, points);
    LIST_EACH(file, own) {
        if (!table_get(&shared, file->path) || !table_add(arena, &listed, file->path))
            continue;
        Label value = label_format("%016" PRIx64, identity_of_inodes((NeededFiles){file, 1}));
        uint64_t checksum = 0;
        if ((double)file->status.st_size <= most_bytes &&
            changes_checksum(*file, &checksum, &(Error){0}) == STATUS_OK) {
            label_append(&value, " %016" PRIx64, checksum);
            most_bytes -= (double)file->status.st_size;
        }
        char absolute[PATH_MAX];
        add_field(arena, identity,
                  arena_format(arena, FILE_SUBJECT "%s", path_absolute(file->path, absolute)),
                  value.chars);
    }
}

const char *identity_compare_files(Arena *arena, Table *seen, IdentityFields fields,
                                   bool trusts_times) {
    LIST_EACH(field, fields) {
        if (!starts_with(field->subject, FILE_SUBJECT))
            continue;
        const char *path = field->subject + strlen(FILE_SUBJECT);
        const char *earlier = table_get(seen, path);
        const char *sum = strchr(field->value, ' ');
        const char *earlier_sum = earlier ? strchr(earlier, ' ') : NULL;
        if (sum && earlier_sum && strcmp(sum, earlier_sum) != 0)
            return arena_format(arena, "the checksum of input file %s differs", path);
        if (earlier && !(sum && earlier_sum) && !trusts_times &&
            strncmp(earlier, field->value, strcspn(earlier, " ")) != 0)
            return arena_format(
                arena,
                "input file %s was copied or touched between them, and is too large "
                "to have been compared; give --force if it holds the same data",
                path);
        if (!earlier_sum)
            table_put(arena, seen, path, (void *)field->value);
    }
    return NULL;
}

// The others are evidence about files, which an identity may lack.
static bool is_required(const IdentityField *field) {
    return !starts_with(field->subject, CHECKSUM_SUBJECT) &&
           !starts_with(field->subject, INODES_SUBJECT) &&
           !starts_with(field->subject, FILE_SUBJECT);
}

static int count_required(const Identity *identity) {
    int count = 0;
    LIST_EACH(field, identity->fields)
        count += is_required(field);
    return count;
}

static int first_different_line(const char *a, const char *b) {
    int line = 1;
    for (; *a && *a == *b; a++, b++)
        line += *a == '\n';
    return line;
}

// Only the common fields are compared: if one identity lacks a field, a common one differs too.
const char *identity_difference(Arena *arena, const Identity *one, const char *there,
                                const Identity *other, const char *here) {
    if (strcmp(one->job, other->job) != 0)
        return arena_format(arena, "the job's text differs in line %d",
                            first_different_line(one->job, other->job));
    Table values = {0};
    LIST_EACH(field, one->fields)
        table_put(arena, &values, field->subject, (void *)field->value);
    const char *text = NULL;
    int count = 0;
    LIST_EACH(field, other->fields) {
        const char *value = table_get(&values, field->subject);
        if (value && (is_required(field) || starts_with(field->subject, CHECKSUM_SUBJECT)) &&
            strcmp(value, field->value) != 0 && count++ < MAX_DIFFERENCES)
            text = arena_format(arena, "%s%s%s is %s %s and %s %s", text ? text : "",
                                text ? "; " : "", field->subject, value, there, field->value, here);
    }
    if (count > MAX_DIFFERENCES)
        return arena_format(arena, "%s; and %d more", text, count - MAX_DIFFERENCES);
    return text || count_required(one) == count_required(other) ? text : "the inputs differ";
}

void identity_archive(Archive *archive, Identity *identity) {
    archive_text(archive, &identity->job);
    ARCHIVE_LIST(archive, identity->fields);
    LIST_EACH(field, identity->fields) {
        archive_text(archive, &field->subject);
        archive_text(archive, &field->value);
    }
}
