#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_format(Error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

void error_take_errno(Error *error) {
    char buffer[128];
    error_format(error, "%s", strerror_r(errno, buffer, sizeof buffer));
}

void error_add_context(Error *error, const char *format, ...) {
    Error cause = *error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    size_t used = strlen(error->message);
    if (cause.message[0])
        snprintf(error->message + used, sizeof error->message - used, ": %.2000s", cause.message);
}
