// How failures travel: a status goes up the stack, and its message stays in an Error.
#pragma once

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

// The values are the program's exit statuses.
typedef enum Status {
    STATUS_OK = 0,
    STATUS_INVALID = 1,   // the job or its inputs
    STATUS_USAGE = 2,     // the command line
    STATUS_MACHINE = 3,   // GPU, memory, disk
    STATUS_NUMERICAL = 4, // a failed factorisation or assertion
    STATUS_STOPPED = 75,  // at a checkpoint, from which the same command resumes
} Status;

typedef struct Error {
    char message[2048];
} Error;

// Each of these writes the message and gives the status, for `return error_set(...)`. They are
// macros so that the compiler and the analyser see which status comes back.
#define error_set(error, status, ...) (error_format(error, __VA_ARGS__), (Status)(status))
#define error_from_errno(error, status, ...)                                                       \
    (error_take_errno(error), error_add_context(error, __VA_ARGS__), (Status)(status))
#define error_out_of_memory(error) error_set(error, STATUS_MACHINE, "out of host memory")

void error_format(Error *error, const char *format, ...) PRINTF_LIKE(2);

// The message becomes the text of errno.
void error_take_errno(Error *error);

// Puts "CONTEXT: " before the message. An empty one becomes just the context.
void error_add_context(Error *error, const char *format, ...) PRINTF_LIKE(2);

// Returns a failed status to the caller. For functions that hold nothing to release.
#define TRY(call)                                                                                  \
    do {                                                                                           \
        Status tried = (call);                                                                     \
        if (tried != STATUS_OK)                                                                    \
            return tried;                                                                          \
    } while (0)
