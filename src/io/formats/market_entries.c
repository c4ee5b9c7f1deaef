// Matrix Market's coordinate form has a line for each entry: its row and its column, from 1, and
// then its number. Threads take blocks of whole lines from the stream, parse them at the same time,
// and add them to the matrix in the file's order.
#include "base/numbers.h"
#include "base/system.h"
#include "io/formats/matrix_market.h"

#include <inttypes.h>

// A block and its entries stay in a core's cache. The shortest line, "1 1\n", may stand for two.
enum { BLOCK_BYTES = 256 << 10, BLOCK_ENTRIES = BLOCK_BYTES / 2 + 2, QUOTED_BYTES = 60 };

typedef union MarketNumber {
    int64_t integer;
    double real;
} MarketNumber;

typedef struct MarketBlock {
    int64_t number;            // in the order of the file
    int64_t length, lines;     // of its text
    int64_t listed, count;     // entries, without and with mirror images
    const char *fault, *where; // what is wrong with the line at which parsing has stopped
    Status status;             // of reading its text
    Error error;
    char text[BLOCK_BYTES + 1];
    int32_t rows[BLOCK_ENTRIES], columns[BLOCK_ENTRIES];
    MarketNumber values[2 * BLOCK_ENTRIES];
} MarketBlock;

typedef struct EntryReader {
    MarketFile *file;
    SparseEntries *entries;
    int parts; // the numbers in a value
    pthread_mutex_t stream_lock;
    int64_t blocks_taken;
    char *rest; // what follows the last whole line that was taken
    int64_t rest_length;
    _Atomic bool has_ended;
    pthread_mutex_t order_lock;
    pthread_cond_t block_added;
    int64_t blocks_added, listed;
    Status status;
    Error *error;
} EntryReader;

// False after the last.
static bool take_block(EntryReader *reader, MarketBlock *block) {
    SCOPED_LOCK(&reader->stream_lock);
    if (reader->has_ended)
        return false;
    block->number = reader->blocks_taken++;
    memcpy(block->text, reader->rest, (size_t)reader->rest_length);
    int wanted = (int)(BLOCK_BYTES - reader->rest_length);
    int got = gzread(reader->file->stream, block->text + reader->rest_length, (unsigned)wanted);
    int64_t length = reader->rest_length + larger(got, 0);
    int code = Z_OK;
    (void)gzerror(reader->file->stream, &code);
    const char *end = got < wanted ? block->text + length - 1
                                   : (const char *)memrchr(block->text, '\n', (size_t)length);
    block->status = code == Z_OK && end
                        ? STATUS_OK
                        : market_explain(reader->file, "a line is far too long", &block->error);
    if (got < wanted || block->status != STATUS_OK)
        reader->has_ended = true;
    block->length = block->status == STATUS_OK ? end + 1 - block->text : 0;
    reader->rest_length = length - block->length;
    memcpy(reader->rest, block->text + block->length, (size_t)reader->rest_length);
    block->text[block->length] = '\0';
    return true;
}

static inline const char **skip_blanks(const char **at) {
    while (market_is_blank(**at))
        ++*at;
    return at;
}

static inline bool take_value(const EntryReader *reader, const char **at, MarketNumber *value) {
    if (reader->file->is_pattern) {
        value->real = 1;
        return true;
    }
    if (reader->file->array.type.kind == STORED_SIGNED)
        return market_take_integer(skip_blanks(at), &value->integer) &&
               (reader->file->symmetry != MARKET_SKEW || value->integer != INT64_MIN);
    return market_take_real(skip_blanks(at), &value[0].real) &&
           (reader->parts == 1 || market_take_real(skip_blanks(at), &value[1].real));
}

static inline void add_mirror_image(const EntryReader *reader, MarketBlock *block) {
    int64_t last = block->count - 1;
    MarketSymmetry symmetry = reader->file->symmetry;
    if (symmetry == MARKET_GENERAL || block->rows[last] == block->columns[last])
        return;
    block->rows[block->count] = block->columns[last];
    block->columns[block->count] = block->rows[last];
    MarketNumber *image = &block->values[block->count++ * reader->parts];
    for (int part = 0; part < reader->parts; part++) {
        image[part] = image[part - reader->parts];
        if (reader->file->array.type.kind == STORED_SIGNED)
            image->integer = symmetry == MARKET_SKEW ? -image->integer : image->integer;
        else if (symmetry == MARKET_SKEW || (part == 1 && symmetry == MARKET_HERMITIAN))
            image[part].real = -image[part].real;
    }
}

// Gives NULL, or what is wrong with the line.
static inline const char *take_entry(const EntryReader *reader, MarketBlock *block,
                                     const char **at) {
    int64_t row = 0;
    int64_t column = 0;
    if (!market_take_integer(at, &row) || !market_take_integer(skip_blanks(at), &column))
        return "does not start with a row and a column";
    if (row < 1 || column < 1)
        return "has an index out of range, since Matrix Market counts from 1";
    if (row > reader->entries->line_count || column > reader->entries->line_length)
        return "has an index out of range for the sizes at the top";
    if (!take_value(reader, at, &block->values[block->count * reader->parts]))
        return "has no value of the type that the first line names";
    if (**skip_blanks(at) != '\n' && **at != '%' && *at != block->text + block->length)
        return "has more on it than the first line says";
    block->rows[block->count] = (int32_t)(row - 1);
    block->columns[block->count++] = (int32_t)(column - 1);
    block->listed++;
    add_mirror_image(reader, block);
    return NULL;
}

static void parse_block(const EntryReader *reader, MarketBlock *block) {
    block->lines = block->listed = block->count = 0;
    block->fault = NULL;
    const char *end = block->text + block->length;
    for (const char *at = block->text; at && *skip_blanks(&at) < end; block->lines++) {
        block->where = at;
        if (*at != '\n' && *at != '%' && (block->fault = take_entry(reader, block, &at)))
            return;
        if (at == end && !market_is_blank(at[-1]) && !reader->file->is_zipped)
            block->status = market_refuse_cut(&block->error);
        at = *at == '\n' ? at : memchr(at, '\n', (size_t)(end - at));
        at = at ? at + 1 : NULL;
    }
}

static Status check_block(const EntryReader *reader, const MarketBlock *block, Error *error) {
    if (block->fault) {
        int length = (int)smaller((int64_t)strcspn(block->where, "\r\n"), QUOTED_BYTES);
        return error_set(error, STATUS_INVALID, "line %" PRId64 ", '%.*s', %s",
                         reader->file->line + block->lines, length, block->where, block->fault);
    }
    if (block->status != STATUS_OK) {
        *error = block->error;
        return block->status;
    }
    if (reader->listed + block->listed > reader->file->array.listed_entries)
        return error_set(error, STATUS_INVALID,
                         "it has more entries than the %" PRId64 " that its sizes say",
                         reader->file->array.listed_entries);
    return STATUS_OK;
}

// Waits for the earlier blocks. Gives the place of the block's first entry, or -1 after a failure.
static int64_t claim_place(EntryReader *reader, const MarketBlock *block) {
    SCOPED_LOCK(&reader->order_lock);
    while (reader->blocks_added < block->number)
        pthread_cond_wait(&reader->block_added, &reader->order_lock);
    reader->blocks_added++;
    pthread_cond_broadcast(&reader->block_added);
    if (reader->status == STATUS_OK)
        reader->status = check_block(reader, block, reader->error);
    if (reader->status != STATUS_OK) {
        reader->has_ended = true;
        return -1;
    }
    reader->file->line += block->lines;
    reader->listed += block->listed;
    reader->entries->count += block->count;
    return reader->entries->count - block->count;
}

// A thread that gets no memory leaves the blocks to the others.
static void read_blocks(void *context, int64_t thread) {
    (void)thread;
    EntryReader *reader = context;
    const SparseEntries *entries = reader->entries;
    MarketBlock *block = malloc(sizeof *block);
    while (block && take_block(reader, block)) {
        parse_block(reader, block);
        int64_t first = claim_place(reader, block);
        if (first < 0)
            break;
        size_t count = (size_t)block->count;
        memcpy(entries->lines + first, block->rows, count * sizeof *block->rows);
        memcpy(entries->indices + first, block->columns, count * sizeof *block->columns);
        memcpy((MarketNumber *)entries->values + first * reader->parts, block->values,
               count * (size_t)reader->parts * sizeof *block->values);
    }
    free(block);
}

Status market_read_entries(MarketFile *file, SparseEntries *entries, Error *error) {
    const StoredArray *array = &file->array;
    entries->lines = sparse_allocate(array->most_entries, sizeof *entries->lines);
    entries->indices = sparse_allocate(array->most_entries, sizeof *entries->indices);
    entries->values = sparse_allocate(array->most_entries, array->type.size);
    EntryReader reader = {file,
                          entries,
                          array->type.size / (int)sizeof(MarketNumber),
                          PTHREAD_MUTEX_INITIALIZER,
                          .rest = malloc(BLOCK_BYTES),
                          .order_lock = PTHREAD_MUTEX_INITIALIZER,
                          .block_added = PTHREAD_COND_INITIALIZER,
                          .error = error};
    enum { ENTRIES_FOR_A_THREAD = 8192 };
    if (entries->lines && entries->indices && entries->values && reader.rest)
        system_parallel_for(
            smaller(array->listed_entries / ENTRIES_FOR_A_THREAD + 1, system_core_count()),
            read_blocks, &reader);
    free(reader.rest);
    TRY(reader.has_ended ? reader.status : error_out_of_memory(error));
    if (reader.listed < array->listed_entries)
        return format_damaged(error, label_format("it has %" PRId64 " of its %" PRId64 " entries",
                                                  reader.listed, array->listed_entries)
                                         .chars);
    return STATUS_OK;
}
