#include "parser/number.h"

#include <complex.h>
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"

static size_t count_digits(const char *text) {
    return strspn(text, "0123456789");
}

size_t number_length(const char *text) {
    size_t digits = count_digits(text);
    size_t length = digits;
    if (text[length] == '.') {
        digits += count_digits(text + length + 1);
        length = digits + 1;
    }
    if (digits == 0)
        return 0;
    if (text[length] && strchr("eEdD", text[length])) {
        size_t marker = text[length + 1] == '+' || text[length + 1] == '-' ? 2 : 1;
        size_t exponent = count_digits(text + length + marker);
        length += exponent ? marker + exponent : 0;
    }
    return length + (text[length] == 'j' || text[length] == 'J');
}

// `text` may start with a sign.
bool number_value(const char *text, size_t length, Scalar *value) {
    char copy[1024];
    if (length >= sizeof copy)
        return false;
    memcpy(copy, text, length);
    copy[length] = '\0';
    errno = 0;
    if (!strpbrk(copy, ".eEdDjJ")) {
        *value = scalar_integer(strtoll(copy, NULL, 10));
        return errno == 0;
    }
    char *fortran_exponent = strpbrk(copy, "dD");
    if (fortran_exponent)
        *fortran_exponent = 'e';
    double real = strtod(copy, NULL);
    *value = strpbrk(copy, "jJ") ? scalar_complex(0, real) : scalar_real(real);
    return isfinite(real);
}

static size_t signed_length(const char *text) {
    size_t sign = *text == '+' || *text == '-';
    size_t length = number_length(text + sign);
    return length ? sign + length : 0;
}

static bool word_value(const char *text, Scalar *value) {
    const char *word = text + (*text == '+' || *text == '-');
    word += *word == '.'; // YAML's .inf and .nan
    if (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0)
        *value = scalar_bool(strcasecmp(text, "true") == 0);
    else if (strcasecmp(word, "inf") == 0)
        *value = scalar_real(*text == '-' ? -INFINITY : INFINITY);
    else if (strcasecmp(word, "nan") == 0)
        *value = scalar_real(NAN);
    else
        return false;
    return true;
}

bool number_from_text(const char *text, Scalar *value) {
    size_t length = signed_length(text);
    if (length == 0)
        return word_value(text, value);
    if (!number_value(text, length, value))
        return false;
    const char *rest = text + length;
    if (*rest == '\0')
        return true;
    Scalar imaginary;
    if (dtype_is_complex(value->dtype) || !strchr("+-", *rest) ||
        signed_length(rest) != strlen(rest) || !number_value(rest, strlen(rest), &imaginary) ||
        !dtype_is_complex(imaginary.dtype))
        return false;
    *value = scalar_complex(scalar_as_real(*value), cimag(imaginary.value.pair));
    return true;
}

// What follows a prefix such as G, and whether the prefix then counts in 1000s or 1024s.
static const struct {
    Quantity quantity;
    const char *suffix;
    double base;
} scaled_units[] = {
    {QUANTITY_BYTES, "", 1024},
    {QUANTITY_BYTES, "iB", 1024},
    {QUANTITY_BYTES, "B", 1000},
    {QUANTITY_BYTES_PER_SECOND, "iB/s", 1024},
    {QUANTITY_BYTES_PER_SECOND, "B/s", 1000},
    {QUANTITY_FLOPS_PER_SECOND, "flop/s", 1000},
};

static const struct {
    const char *name;
    double seconds;
} time_units[] = {{"h", 3600},  {"min", 60},  {"m", 60},    {"s", 1},
                  {"ms", 1e-3}, {"us", 1e-6}, {"µs", 1e-6}, {"ns", 1e-9}};

// 0 if it is no unit of that quantity.
static double unit_size(const char *unit, Quantity quantity) {
    static const char prefixes[] = "KMGTP";
    for (size_t i = 0; quantity == QUANTITY_SECONDS && i < COUNT_OF(time_units); i++)
        if (strcmp(unit, time_units[i].name) == 0)
            return time_units[i].seconds;
    const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    const char *suffix = prefix ? unit + 1 : unit;
    // Links are often rated in bits, and Gb/s must not pass for GB/s.
    if ((!prefix && *suffix == 'i') || strstr(suffix, "b/"))
        return 0;
    for (size_t i = 0; i < COUNT_OF(scaled_units); i++)
        if (scaled_units[i].quantity == quantity && strcasecmp(suffix, scaled_units[i].suffix) == 0)
            return prefix ? pow(scaled_units[i].base, (double)(prefix - prefixes + 1)) : 1;
    return 0;
}

bool quantity_from_text(const char *text, Quantity quantity, double *amount) {
    size_t length = number_length(text);
    Scalar number;
    if (length == 0 || !number_value(text, length, &number) || dtype_is_complex(number.dtype))
        return false;
    double unit = unit_size(text + length + (text[length] == ' '), quantity);
    *amount = scalar_as_real(number) * unit;
    return unit > 0 && *amount <= 0x1p62;
}
