#include "parser/yaml_tree.h"

#include "base/numbers.h"
#include "base/table.h"
#include "parser/yaml_traps.h"

#include <yaml.h>

// What libyaml has allocated, for the arena to release.
typedef struct LibyamlState {
    yaml_parser_t parser;
    yaml_event_t event;
} LibyamlState;

// The size of a part of the document with its aliases expanded.
typedef struct ExpandedSize {
    int64_t nodes, bytes;
} ExpandedSize;

// An anchor takes as much memory as this many nodes, and counts as them.
enum { ANCHOR_NODES = 2 };

typedef struct Anchor {
    const YamlNode *node;
    ExpandedSize size;
    int height;
} Anchor;

typedef struct YamlReader {
    Diagnostics *diagnostics;
    Arena *arena;
    const Source *source;
    LibyamlState *library;
    Table anchors;
    int flow_depth;
    ExpandedSize size;                  // of all that has been read
    int deepest;                        // the greatest depth within the node that is being read
    Arena *scratch[YAML_MAX_DEPTH + 1]; // by depth, for the keys of a mapping
    // The last mark that was converted. They come in order, so conversion is linear overall.
    yaml_mark_t mark;
    int mark_offset, line_offset;
} YamlReader;

static void release_library(void *object) {
    LibyamlState *library = object;
    yaml_event_delete(&library->event);
    yaml_parser_delete(&library->parser);
}

// To libyaml, unlike an editor, NEL and Unicode's line and paragraph separators end a line too.
static int next_line(const Source *source, int offset) {
    static const char *const ends[] = {"\r\n",     "\n",           "\r",
                                       "\xc2\x85", "\xe2\x80\xa8", "\xe2\x80\xa9"};
    for (const char *at = source->text + offset; (at = strpbrk(at, "\r\n\xc2\xe2")); at++)
        for (size_t i = 0; i < COUNT_OF(ends); i++)
            if (strncmp(at, ends[i], strlen(ends[i])) == 0)
                return (int)(at + strlen(ends[i]) - source->text);
    return source->length;
}

static int offset_of(YamlReader *reader, yaml_mark_t mark) {
    const Source *source = reader->source;
    if (mark.line != reader->mark.line || mark.column < reader->mark.column) {
        bool goes_back = mark.line < reader->mark.line;
        reader->line_offset = goes_back ? 0 : reader->line_offset;
        for (size_t line = goes_back ? 0 : reader->mark.line; line < mark.line; line++)
            reader->line_offset = next_line(source, reader->line_offset);
        reader->mark = (yaml_mark_t){.line = mark.line};
        reader->mark_offset = reader->line_offset;
    }
    for (; reader->mark.column < mark.column && reader->mark_offset < source->length;
         reader->mark.column++)
        do
            reader->mark_offset++;
        while (is_utf8_continuation(source->text[reader->mark_offset]));
    return reader->mark_offset;
}

static Span event_span(YamlReader *reader) {
    int start = offset_of(reader, reader->library->event.start_mark);
    int end = offset_of(reader, reader->library->event.end_mark);
    return (Span){start, (int)larger(end - start, 1)};
}

static void report_syntax(YamlReader *reader) {
    const yaml_parser_t *parser = &reader->library->parser;
    if (parser->error == YAML_MEMORY_ERROR)
        arena_exhausted(reader->arena);
    if (parser->error == YAML_READER_ERROR) {
        yaml_report_encoding(reader->diagnostics, parser->problem,
                             (int)smaller((int64_t)parser->problem_offset, reader->source->length));
        return;
    }
    YamlFault fault = {parser->problem, parser->context, offset_of(reader, parser->problem_mark),
                       .in_flow = reader->flow_depth > 0};
    fault.context_offset = parser->context ? offset_of(reader, parser->context_mark) : fault.offset;
    yaml_report_syntax(reader->diagnostics, &fault);
}

// NULL after a syntax error.
static const yaml_event_t *next_event(YamlReader *reader) {
    yaml_event_delete(&reader->library->event);
    if (yaml_parser_parse(&reader->library->parser, &reader->library->event))
        return &reader->library->event;
    report_syntax(reader);
    return NULL;
}

// Counts what a node or an alias adds to the document, and gives whether that is within the limits.
static bool grow(YamlReader *reader, Span span, ExpandedSize added, int depth) {
    reader->size.nodes += added.nodes;
    reader->size.bytes += added.bytes;
    reader->deepest = (int)larger(reader->deepest, depth);
    const char *expanded = reader->anchors.count > 0 ? "with its aliases expanded, " : "";
    if (depth > YAML_MAX_DEPTH)
        diagnostics_error(reader->diagnostics, span,
                          "%sthe YAML is nested more than %d deep, the limit", expanded,
                          YAML_MAX_DEPTH);
    else if (reader->size.nodes > YAML_MAX_NODES)
        diagnostics_error(reader->diagnostics, span,
                          "%sthe job has more than %d keys and values, the limit", expanded,
                          YAML_MAX_NODES);
    else if (reader->size.bytes > YAML_MAX_EXPANDED_BYTES)
        diagnostics_error(reader->diagnostics, span, "%sthe job is over %d MiB, the limit",
                          expanded, YAML_MAX_EXPANDED_BYTES >> 20);
    else
        return true;
    return false;
}

typedef struct KeySet {
    Arena *arena;
    Table table;
} KeySet;

// The earlier key with the same text, if there is one. Otherwise adds this one.
static const YamlNode *find_or_add_key(KeySet *keys, const YamlNode *key) {
    const YamlNode *first = table_get(&keys->table, key->text);
    if (!first)
        table_put(keys->arena, &keys->table, key->text, (void *)key);
    return first;
}

// Keys that the mapping has itself, or has from an earlier source, win.
static void merge(YamlReader *reader, YamlNode *mapping, KeySet *keys, const YamlNode *source) {
    if (source->kind == YAML_SCALAR)
        diagnostics_error(reader->diagnostics, source->span, "'<<' takes a mapping");
    LIST_EACH(entry, source->entries) {
        if (!entry->key)
            merge(reader, mapping, keys, entry->value);
        else if (!find_or_add_key(keys, entry->key))
            LIST_PUSH(reader->arena, mapping->entries, *entry);
    }
}

static bool is_new_key(YamlReader *reader, KeySet *keys, const YamlNode *key) {
    if (key->kind != YAML_SCALAR)
        return diagnostics_fail(reader->diagnostics, key->span, "a key must be text");
    const YamlNode *first = find_or_add_key(keys, key);
    if (first)
        diagnostics_error(reader->diagnostics, key->span, "'%s' is repeated; it is on line %d too",
                          key->text, source_line(reader->source, first->span.offset));
    return !first;
}

static const YamlNode *read_node(YamlReader *reader, int depth);

static bool read_mapping(YamlReader *reader, YamlNode *node, int depth) {
    if (!reader->scratch[depth])
        reader->scratch[depth] = arena_nested(reader->arena);
    arena_reset(reader->scratch[depth]);
    KeySet keys = {reader->scratch[depth]};
    const YamlNode *merged = NULL;
    const yaml_event_t *event = NULL;
    while ((event = next_event(reader)) && event->type != YAML_MAPPING_END_EVENT) {
        const YamlNode *key = read_node(reader, depth + 1);
        const YamlNode *value = key && next_event(reader) ? read_node(reader, depth + 1) : NULL;
        if (!value)
            return false;
        if (keys.table.count == YAML_MAX_KEYS)
            return diagnostics_fail(reader->diagnostics, node->span,
                                    "this has more than %d keys, the limit", YAML_MAX_KEYS);
        if (!is_new_key(reader, &keys, key))
            continue;
        if (key->plain && strcmp(key->text, "<<") == 0)
            merged = value;
        else
            LIST_PUSH(reader->arena, node->entries, ((YamlEntry){key, value}));
    }
    if (event && merged)
        merge(reader, node, &keys, merged);
    return event != NULL;
}

static bool read_sequence(YamlReader *reader, YamlNode *node, int depth) {
    const yaml_event_t *event = NULL;
    while ((event = next_event(reader)) && event->type != YAML_SEQUENCE_END_EVENT) {
        const YamlNode *item = read_node(reader, depth + 1);
        if (!item || yaml_refuse_swallowed_item(reader->diagnostics, item))
            return false;
        LIST_PUSH(reader->arena, node->entries, ((YamlEntry){.value = item}));
    }
    return event != NULL;
}

static bool read_scalar(YamlReader *reader, YamlNode *node) {
    const yaml_event_t *event = &reader->library->event;
    const char *text = (const char *)event->data.scalar.value;
    size_t length = event->data.scalar.length;
    yaml_scalar_style_t style = event->data.scalar.style;
    // The line end after a block is no part of a path or a number.
    while ((style == YAML_FOLDED_SCALAR_STYLE || style == YAML_LITERAL_SCALAR_STYLE) &&
           length > 0 && text[length - 1] == '\n')
        length--;
    node->text = arena_substring(reader->arena, text, length);
    node->plain = style == YAML_PLAIN_SCALAR_STYLE;
    if (strlen(node->text) != length)
        diagnostics_error(reader->diagnostics, node->span, "this text holds a NUL character");
    return !node->plain || !yaml_refuse_false_space(reader->diagnostics, node->span.offset,
                                                    node->span.offset + node->span.length);
}

static bool read_collection(YamlReader *reader, YamlNode *node, int depth) {
    const yaml_event_t *event = &reader->library->event;
    bool mapping = event->type == YAML_MAPPING_START_EVENT;
    bool flow = mapping ? event->data.mapping_start.style == YAML_FLOW_MAPPING_STYLE
                        : event->data.sequence_start.style == YAML_FLOW_SEQUENCE_STYLE;
    node->kind = mapping ? YAML_MAPPING : YAML_SEQUENCE;
    reader->flow_depth += flow;
    if (!(mapping ? read_mapping : read_sequence)(reader, node, depth))
        return false;
    reader->flow_depth -= flow;
    return !flow || !yaml_refuse_decimal_comma(reader->diagnostics, node);
}

static const YamlNode *read_alias(YamlReader *reader, Span span, int depth) {
    const char *name = (const char *)reader->library->event.data.alias.anchor;
    const Anchor *anchor = table_get(&reader->anchors, name);
    if (!anchor)
        diagnostics_error(reader->diagnostics, span, "no anchor '&%s' ends above here", name);
    return anchor && grow(reader, span, anchor->size, depth + anchor->height) ? anchor->node : NULL;
}

// Reads the node that the current event starts.
static const YamlNode *read_node(YamlReader *reader, int depth) {
    const yaml_event_t *event = &reader->library->event;
    Span span = event_span(reader);
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(reader, span, depth);
    bool is_scalar = event->type == YAML_SCALAR_EVENT;
    ExpandedSize before = reader->size;
    int deepest_before = reader->deepest;
    reader->deepest = 0;
    if (!grow(reader, span, (ExpandedSize){1, is_scalar ? span.length : 0}, depth))
        return NULL;
    YamlNode *node =
        ARENA_MAKE(reader->arena, YamlNode, .span = span, .in_flow = reader->flow_depth > 0);
    // Scalars, sequences and mappings all start with these two fields.
    const char *name = (const char *)event->data.scalar.anchor;
    name = name ? arena_substring(reader->arena, name, strlen(name)) : NULL;
    if (event->data.scalar.tag)
        yaml_report_tag(reader->diagnostics, span.offset);
    if (is_scalar ? !read_scalar(reader, node) : !read_collection(reader, node, depth))
        return NULL;
    // Known only now that the node is whole, so that no alias can make a cycle.
    if (name) {
        reader->size.nodes += ANCHOR_NODES;
        Anchor *anchor = ARENA_MAKE(
            reader->arena, Anchor, node,
            {reader->size.nodes - ANCHOR_NODES - before.nodes, reader->size.bytes - before.bytes},
            reader->deepest - depth);
        table_put(reader->arena, &reader->anchors, name, anchor);
    }
    reader->deepest = (int)larger(reader->deepest, deepest_before);
    return node;
}

// Moves two events on: past a stream's start or a document's end, to what follows.
static const yaml_event_t *next_document(YamlReader *reader) {
    return next_event(reader) ? next_event(reader) : NULL;
}

const YamlNode *yaml_tree_parse(Diagnostics *diagnostics) {
    if (yaml_refuse_directives(diagnostics))
        return NULL;
    YamlReader reader = {
        .diagnostics = diagnostics,
        .arena = diagnostics->arena,
        .source = diagnostics->source,
        .library = arena_defer(diagnostics->arena, sizeof(LibyamlState), release_library)};
    if (!yaml_parser_initialize(&reader.library->parser))
        arena_exhausted(reader.arena);
    yaml_parser_set_input_string(&reader.library->parser,
                                 (const unsigned char *)reader.source->text,
                                 (size_t)reader.source->length);
    const yaml_event_t *event = next_document(&reader);
    if (event && event->type == YAML_STREAM_END_EVENT)
        return diagnostics_fail(diagnostics, (Span){0, 1}, "the file is empty");
    const YamlNode *root = event && next_event(&reader) ? read_node(&reader, 0) : NULL;
    event = root ? next_document(&reader) : NULL;
    if (event && event->type != YAML_STREAM_END_EVENT)
        diagnostics_error(diagnostics, event_span(&reader),
                          "a second YAML document starts here; a file holds only one");
    for (size_t i = 0; i < COUNT_OF(reader.scratch); i++)
        if (reader.scratch[i])
            arena_release(reader.scratch[i]);
    return event ? root : NULL;
}

const YamlNode *yaml_find(const YamlNode *mapping, const char *key) {
    if (mapping)
        LIST_EACH(entry, mapping->entries)
            if (entry->key && strcmp(entry->key->text, key) == 0)
                return entry->value;
    return NULL;
}
