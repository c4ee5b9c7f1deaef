// YAML as a tree of text with source positions. Aliases and `<<` are resolved, and no scalar is
// given a type here: the key that it stands under decides.
#pragma once

#include "base/diagnostics.h"

enum { YAML_MAX_KEYS = 250000 }; // of one mapping

// Each holds with the aliases expanded, so that they bound the work of whatever walks the tree.
enum { YAML_MAX_DEPTH = 64, YAML_MAX_NODES = 1500000, YAML_MAX_EXPANDED_BYTES = 64 << 20 };

typedef enum YamlKind { YAML_SCALAR, YAML_SEQUENCE, YAML_MAPPING } YamlKind;

typedef struct YamlNode YamlNode;

typedef struct YamlEntry {
    const YamlNode *key; // a scalar; NULL in a sequence
    const YamlNode *value;
} YamlEntry;

struct YamlNode {
    YamlKind kind;
    Span span;
    bool plain;       // a scalar with no quotes or block marker
    bool in_flow;     // stands inside [ ] or { }
    const char *text; // of a scalar
    LIST(YamlEntry) entries;
};

// The root of the one document, or NULL if the text is not YAML. Repeated keys and tags are
// reported, and a tree still comes back.
const YamlNode *yaml_tree_parse(Diagnostics *diagnostics);

// The value under `key` in a mapping, or NULL. The mapping may be NULL too.
const YamlNode *yaml_find(const YamlNode *mapping, const char *key);

// For each byte of a scalar's text, and its end, the offset in the source that it came from.
const int *yaml_scalar_offsets(Diagnostics *diagnostics, const YamlNode *scalar);
