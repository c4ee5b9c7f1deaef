#include "parser/yaml_tree.h"

#include "base/numbers.h"
#include "base/table.h"
#include "base/text.h"

#include <ctype.h>
#include <yaml.h>

#define NO_BREAK_SPACE "\xc2\xa0"

// What libyaml has allocated, for the arena to release.
typedef struct Library {
    yaml_parser_t parser;
    yaml_event_t event;
} Library;

typedef struct Reader {
    Diagnostics *diagnostics;
    Arena *arena;
    const Source *source;
    Library *library;
    Table anchors;
    int flow_depth;
    LIST(int) line_starts; // as libyaml counts lines
    yaml_mark_t mark;      // the last one converted, so that conversion is linear overall
    int mark_offset;
} Reader;

static void release_library(void *object) {
    Library *library = object;
    yaml_event_delete(&library->event);
    yaml_parser_delete(&library->parser);
}

// To libyaml, unlike an editor, NEL and Unicode's line and paragraph separators end a line too.
static void find_line_starts(Reader *reader) {
    static const char *const ends[] = {"\r\n",     "\n",           "\r",
                                       "\xc2\x85", "\xe2\x80\xa8", "\xe2\x80\xa9"};
    const char *text = reader->source->text;
    LIST_PUSH(reader->arena, reader->line_starts, 0);
    for (const char *at = text; (at = strpbrk(at, "\r\n\xc2\xe2"));) {
        size_t length = 0;
        for (size_t i = 0; i < COUNT_OF(ends) && !length; i++)
            length = strncmp(at, ends[i], strlen(ends[i])) == 0 ? strlen(ends[i]) : 0;
        at += length ? length : 1;
        if (length)
            LIST_PUSH(reader->arena, reader->line_starts, (int)(at - text));
    }
}

static int offset_of(Reader *reader, yaml_mark_t mark) {
    const Source *source = reader->source;
    if (mark.line >= (size_t)reader->line_starts.count)
        return source->length;
    if (mark.line != reader->mark.line || mark.column < reader->mark.column) {
        reader->mark = (yaml_mark_t){.line = mark.line};
        reader->mark_offset = reader->line_starts.items[mark.line];
    }
    for (; reader->mark.column < mark.column && reader->mark_offset < source->length;
         reader->mark.column++)
        do
            reader->mark_offset++;
        while (is_utf8_continuation(source->text[reader->mark_offset]));
    return reader->mark_offset;
}

static Span event_span(Reader *reader) {
    int start = offset_of(reader, reader->library->event.start_mark);
    int end = offset_of(reader, reader->library->event.end_mark);
    return (Span){start, (int)larger(end - start, 1)};
}

// A no-break space where YAML wants an ordinary one changes the structure, not just a value.
static bool refuse_no_break_space(Reader *reader, int start, int end) {
    const char *text = reader->source->text;
    for (int at = start; at < end; at++) {
        if (strncmp(text + at, NO_BREAK_SPACE, 2) != 0)
            continue;
        int before = at;
        while (before > 0 && text[before - 1] == ' ')
            before--;
        if (before == 0 || strchr("\r\n:-", text[before - 1])) {
            diagnostics_error(reader->diagnostics, (Span){at, 2}, "this is a no-break space");
            diagnostics_hint(reader->diagnostics, "type an ordinary one");
            return true;
        }
    }
    return false;
}

static void report_syntax(Reader *reader) {
    const yaml_parser_t *parser = &reader->library->parser;
    Diagnostics *diagnostics = reader->diagnostics;
    if (parser->error == YAML_MEMORY_ERROR)
        arena_exhausted(reader->arena);
    if (parser->error == YAML_READER_ERROR) {
        int offset = (int)smaller((int64_t)parser->problem_offset, reader->source->length);
        // libyaml points at the byte that fails to continue a character, not at its start.
        if (strstr(parser->problem, "trailing"))
            do
                offset--;
            while (offset > 0 && is_utf8_continuation(reader->source->text[offset]));
        diagnostics_error(diagnostics, (Span){offset, 1}, "this is not UTF-8 text: %s",
                          parser->problem);
        diagnostics_hint(diagnostics, "save the file as UTF-8; it may be Latin-1 now");
        return;
    }
    Span span = {offset_of(reader, parser->problem_mark), 1};
    const char *text = reader->source->text;
    int line_start = offset_of(reader, (yaml_mark_t){.line = parser->problem_mark.line});
    int start = parser->context ? (int)smaller(offset_of(reader, parser->context_mark), line_start)
                                : line_start;
    if (parser->error == YAML_SCANNER_ERROR && refuse_no_break_space(reader, start, span.offset))
        return;
    diagnostics_error(diagnostics, span, "invalid YAML: %s%s%s", parser->problem,
                      parser->context ? " " : "", parser->context ? parser->context : "");
    if (text[span.offset] == '\t')
        diagnostics_hint(diagnostics, "this is a tab; YAML is indented with spaces");
    else if (strncmp(text + span.offset, "```", 3) == 0)
        diagnostics_hint(diagnostics, "this is a Markdown fence; remove the line");
    else if (strstr(parser->problem, "mapping values"))
        diagnostics_hint(diagnostics, "check the indentation; inside a value, leave out the space "
                                      "after ':' or put the value in quotes");
    else if (strstr(parser->problem, "sequence entries"))
        diagnostics_hint(diagnostics, "YAML reads '- ' as a list; to negate, leave out the space");
    else if (reader->flow_depth > 0)
        diagnostics_hint(diagnostics,
                         "inside [ ] or { }, quote a value that holds brackets or braces");
}

// NULL after a syntax error.
static const yaml_event_t *next_event(Reader *reader) {
    yaml_event_delete(&reader->library->event);
    if (yaml_parser_parse(&reader->library->parser, &reader->library->event))
        return &reader->library->event;
    report_syntax(reader);
    return NULL;
}

static const char *copy_name(Reader *reader, const yaml_char_t *name) {
    return name ? arena_format(reader->arena, "%s", (const char *)name) : NULL;
}

static bool add_entry(Reader *reader, YamlNode *node, YamlEntry entry) {
    LIST_PUSH(reader->arena, node->entries, entry);
    node->expanded_bytes += entry.value->expanded_bytes;
    if (node->expanded_bytes <= YAML_MAX_EXPANDED_BYTES)
        return true;
    diagnostics_error(reader->diagnostics, node->span,
                      "with its aliases expanded this is over %d MiB, the limit",
                      YAML_MAX_EXPANDED_BYTES >> 20);
    return false;
}

// Keys that the mapping has itself, or has from an earlier source, win.
static bool merge(Reader *reader, YamlNode *mapping, Table *keys, const YamlNode *source) {
    if (source->kind == YAML_SCALAR) {
        diagnostics_error(reader->diagnostics, source->span, "'<<' takes a mapping");
        return true;
    }
    LIST_EACH(entry, source->entries) {
        if (!entry->key) {
            if (!merge(reader, mapping, keys, entry->value))
                return false;
        } else if (!table_get(keys, entry->key->text)) {
            table_put(reader->arena, keys, entry->key->text, (void *)entry->key);
            if (!add_entry(reader, mapping, *entry))
                return false;
        }
    }
    return true;
}

static bool is_new_key(Reader *reader, Table *keys, const YamlNode *key) {
    if (key->kind != YAML_SCALAR) {
        diagnostics_error(reader->diagnostics, key->span, "a key must be text");
        return false;
    }
    const YamlNode *first = table_get(keys, key->text);
    if (first)
        diagnostics_error(reader->diagnostics, key->span, "'%s' is repeated; it is on line %d too",
                          key->text, source_position(reader->source, first->span.offset).line);
    else
        table_put(reader->arena, keys, key->text, (void *)key);
    return !first;
}

static const YamlNode *read_node(Reader *reader, int depth);

static bool read_mapping(Reader *reader, YamlNode *node, int depth) {
    Table keys = {0};
    const YamlNode *merged = NULL;
    const yaml_event_t *event = NULL;
    while ((event = next_event(reader)) && event->type != YAML_MAPPING_END_EVENT) {
        const YamlNode *key = read_node(reader, depth + 1);
        const YamlNode *value = key && next_event(reader) ? read_node(reader, depth + 1) : NULL;
        if (!value)
            return false;
        if (!is_new_key(reader, &keys, key))
            continue;
        if (key->plain && strcmp(key->text, "<<") == 0)
            merged = value;
        else if (!add_entry(reader, node, (YamlEntry){key, value}))
            return false;
    }
    return event && (!merged || merge(reader, node, &keys, merged));
}

static bool read_sequence(Reader *reader, YamlNode *node, int depth) {
    const yaml_event_t *event = NULL;
    while ((event = next_event(reader)) && event->type != YAML_SEQUENCE_END_EVENT) {
        const YamlNode *item = read_node(reader, depth + 1);
        if (!item || !add_entry(reader, node, (YamlEntry){.value = item}))
            return false;
    }
    return event != NULL;
}

static void read_scalar(Reader *reader, YamlNode *node) {
    const yaml_event_t *event = &reader->library->event;
    size_t length = event->data.scalar.length;
    node->text = arena_substring(reader->arena, (const char *)event->data.scalar.value, length);
    node->plain = event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    node->expanded_bytes += length;
    if (strlen(node->text) != length)
        diagnostics_error(reader->diagnostics, node->span, "this text holds a NUL character");
}

// Reads the node that the current event starts.
static const YamlNode *read_node(Reader *reader, int depth) {
    const yaml_event_t *event = &reader->library->event;
    Span span = event_span(reader);
    if (event->type == YAML_ALIAS_EVENT) {
        const char *name = (const char *)event->data.alias.anchor;
        const YamlNode *target = table_get(&reader->anchors, name);
        if (!target)
            diagnostics_error(reader->diagnostics, span, "no anchor '&%s' ends above here", name);
        return target;
    }
    if (depth > YAML_MAX_DEPTH) {
        diagnostics_error(reader->diagnostics, span, "YAML nested more than %d deep, the limit",
                          YAML_MAX_DEPTH);
        return NULL;
    }
    YamlNode *node = ARENA_NEW(reader->arena, YamlNode, 1);
    *node = (YamlNode){.span = span, .in_flow = reader->flow_depth > 0, .expanded_bytes = 1};
    // Scalars, sequences and mappings all start with these two fields.
    const char *anchor = copy_name(reader, event->data.scalar.anchor);
    if (event->data.scalar.tag) {
        diagnostics_error(reader->diagnostics, (Span){span.offset, 1},
                          "YAML reads '!' as a tag, which lapipe does not use");
        diagnostics_hint(reader->diagnostics, "to negate a condition, write ~(x > 1)");
    }
    if (event->type == YAML_SCALAR_EVENT) {
        read_scalar(reader, node);
        if (node->plain && refuse_no_break_space(reader, span.offset, span.offset + span.length))
            return NULL;
    } else {
        bool mapping = event->type == YAML_MAPPING_START_EVENT;
        bool flow = mapping ? event->data.mapping_start.style == YAML_FLOW_MAPPING_STYLE
                            : event->data.sequence_start.style == YAML_FLOW_SEQUENCE_STYLE;
        node->kind = mapping ? YAML_MAPPING : YAML_SEQUENCE;
        reader->flow_depth += flow;
        if (!(mapping ? read_mapping : read_sequence)(reader, node, depth))
            return NULL;
        reader->flow_depth -= flow;
    }
    // Known only now that the node is whole, so that no alias can make a cycle.
    if (anchor)
        table_put(reader->arena, &reader->anchors, anchor, node);
    return node;
}

// Moves two events on: past a stream's start or a document's end, to what follows.
static const yaml_event_t *next_document(Reader *reader) {
    return next_event(reader) ? next_event(reader) : NULL;
}

const YamlNode *yaml_tree_parse(Diagnostics *diagnostics) {
    Reader reader = {.diagnostics = diagnostics,
                     .arena = diagnostics->arena,
                     .source = diagnostics->source,
                     .library = arena_defer(diagnostics->arena, sizeof(Library), release_library)};
    if (!yaml_parser_initialize(&reader.library->parser))
        arena_exhausted(reader.arena);
    yaml_parser_set_input_string(&reader.library->parser,
                                 (const unsigned char *)reader.source->text,
                                 (size_t)reader.source->length);
    find_line_starts(&reader);
    const yaml_event_t *event = next_document(&reader);
    if (event && event->type == YAML_STREAM_END_EVENT) {
        diagnostics_error(diagnostics, (Span){0, 1}, "the file is empty");
        return NULL;
    }
    const YamlNode *root = event && next_event(&reader) ? read_node(&reader, 0) : NULL;
    event = root ? next_document(&reader) : NULL;
    if (event && event->type != YAML_STREAM_END_EVENT)
        diagnostics_error(diagnostics, event_span(&reader),
                          "a second YAML document starts here; a file holds only one");
    return event ? root : NULL;
}

const YamlNode *yaml_find(const YamlNode *mapping, const char *key) {
    LIST_EACH(entry, mapping->entries)
        if (entry->key && strcmp(entry->key->text, key) == 0)
            return entry->value;
    return NULL;
}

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
