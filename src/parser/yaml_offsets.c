// Finds where in the source each byte of a scalar came from.
#include "base/numbers.h"
#include "parser/yaml_tree.h"

#include <ctype.h>
#include <string.h>

// Where the text starts, past any anchor, quote or block header.
static int content_start(const char *source, const YamlNode *scalar) {
    int at = scalar->span.offset;
    if (source[at] == '&') {
        at += (int)strcspn(source + at, " \t\r\n");
        at += (int)strspn(source + at, " \t\r\n");
    }
    if (scalar->plain)
        return at;
    return at + (source[at] == '|' || source[at] == '>' ? (int)strcspn(source + at, "\r\n") : 1);
}

// The bytes that an escape takes in double quotes, from its backslash.
static int escape_length(const char *escape) {
    return escape[1] == 'x' ? 4 : escape[1] == 'u' ? 6 : escape[1] == 'U' ? 10 : 2;
}

static bool is_blank_escape(const char *escape) {
    return isspace((unsigned char)escape[1]) || strchr("tnrvf", escape[1]);
}

// Folding and escapes only drop or replace bytes, so the text can be aligned with the source.
const int *yaml_scalar_offsets(Diagnostics *diagnostics, const YamlNode *scalar) {
    const char *source = diagnostics->source->text;
    size_t length = strlen(scalar->text);
    int *offsets = ARENA_NEW(diagnostics->arena, int, length + 1);
    int end = (int)smaller(scalar->span.offset + scalar->span.length, diagnostics->source->length);
    int at = (int)smaller(content_start(source, scalar), end);
    bool escapes = !scalar->plain && at > 0 && source[at - 1] == '"';
    bool in_escape = false;
    for (size_t i = 0; i < length; i++) {
        char byte = scalar->text[i];
        offsets[i] = at;
        if (isspace((unsigned char)byte) || (in_escape && is_utf8_continuation(byte)))
            continue;
        while (at < end) {
            in_escape = escapes && source[at] == '\\';
            if (in_escape ? !is_blank_escape(source + at) : source[at] == byte)
                break;
            at += in_escape ? 2 : 1;
        }
        offsets[i] = (int)smaller(at, end);
        at = (int)smaller(at + (in_escape && at < end ? escape_length(source + at) : 1), end);
    }
    offsets[length] = at;
    return offsets;
}
