#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append_cause(Error *error, const char *cause) {
    size_t used = strlen(error->message);
    snprintf(error->message + used, sizeof error->message - used, ": %.2000s", cause);
}

void error_format(Error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

void error_format_errno(Error *error, const char *format, ...) {
    char buffer[128];
    const char *cause = strerror_r(errno, buffer, sizeof buffer);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    append_cause(error, cause);
}

void error_add_context(Error *error, const char *format, ...) {
    Error cause = *error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    if (cause.message[0])
        append_cause(error, cause.message);
}
