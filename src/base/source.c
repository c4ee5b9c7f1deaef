#include "base/source.h"

#include "base/sort.h"
#include "base/system.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <stdint.h>
#include <unistd.h>

static bool ends_line(const char *text) {
    return text[0] == '\n' || (text[0] == '\r' && text[1] != '\n');
}

Source source_from_text(Arena *arena, const char *path, const char *text, int length) {
    Source source = {.path = path, .text = text, .length = length};
    int lines = 1;
    for (int i = 0; i < length; i++)
        lines += ends_line(text + i);
    LIST_START(arena, source.line_starts, lines);
    LIST_PUSH(arena, source.line_starts, 0);
    for (int i = 0; i < length; i++)
        if (ends_line(text + i))
            LIST_PUSH(arena, source.line_starts, i + 1);
    return source;
}

// Reads to the end rather than by the file's size, so that pipes work.
static Status read_all(const char *path, bool is_standard_input, char *bytes, size_t *length,
                       Error *error) {
    SCOPED_DESCRIPTOR int file = is_standard_input ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                                   : open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return error_from_errno(error, STATUS_INVALID, "cannot open %s", path);
    for (ssize_t got = 1; got != 0;) {
        got = read(file, bytes + *length, SOURCE_MAX_BYTES + 1 - *length);
        if (got < 0 && errno != EINTR)
            return error_from_errno(error, STATUS_INVALID, "cannot read %s", path);
        *length += got > 0 ? (size_t)got : 0;
    }
    return STATUS_OK;
}

static bool convert_utf16(Arena *arena, char **text, size_t *length) {
    size_t room = *length * 2;
    char *converted = arena_allocate(arena, room + 1, 1);
    char *end = converted;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return false;
    bool whole = iconv(converter, text, length, &end, &room) != (size_t)-1;
    iconv_close(converter);
    *text = converted;
    *length = (size_t)(end - converted);
    return whole;
}

Status source_read(Arena *arena, const char *path, Source *source, Error *error) {
    // Pages that are never touched cost nothing.
    char *text = arena_allocate(arena, SOURCE_MAX_BYTES + 2, 1);
    size_t length = 0;
    bool is_standard_input = strcmp(path, "-") == 0;
    // A name without a folder, so that paths in the job count from the working directory.
    path = is_standard_input ? "<stdin>" : path;
    TRY(read_all(path, is_standard_input, text, &length, error));
    if (starts_with(text, "\x89HDF"))
        return error_set(error, STATUS_INVALID, "%s is an HDF5 file, not a YAML job", path);
    if (length > SOURCE_MAX_BYTES)
        return error_set(error, STATUS_INVALID, "%s is over %d MiB, the limit for a job", path,
                         SOURCE_MAX_BYTES >> 20);
    if (starts_with(text, "\xff\xfe") || starts_with(text, "\xfe\xff")) {
        if (!convert_utf16(arena, &text, &length))
            return error_from_errno(error, STATUS_INVALID,
                                    "%s starts as UTF-16, but is cut short or damaged", path);
    } else if (starts_with(text, "\xef\xbb\xbf")) {
        text += 3;
        length -= 3;
    }
    *source = source_from_text(arena, path, text, (int)length);
    return STATUS_OK;
}

int source_line(const Source *source, int offset) {
    return 1 + COUNT_LEADING(i, source->line_starts.count - 1,
                             source->line_starts.items[i + 1] <= offset);
}

Position source_position(const Source *source, int offset, Position earlier) {
    int line = source_line(source, offset);
    Position position = earlier.line == line && earlier.offset <= offset
                            ? earlier
                            : (Position){line, 1, source->line_starts.items[line - 1]};
    for (; position.offset < offset; position.offset++)
        position.column += !is_utf8_continuation(source->text[position.offset]);
    return position;
}

Span span_join(Span first, Span last) {
    int length = last.offset + last.length - first.offset;
    return (Span){first.offset, length > 0 ? length : first.length};
}
