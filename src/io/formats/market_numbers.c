// The numbers of Matrix Market. Most are converted here, to the same bits as by strtod and in a
// fraction of its time.
#include "io/formats/matrix_market.h"

#include <errno.h>
#include <float.h>
#include <math.h>

// Any 19 digits fit in 64 bits, and so do the significant bits of these powers of ten.
enum { MOST_DIGITS = 19, MOST_EXPONENT = 27, EXPONENT_DIGITS = 4 };

static const long double powers_of_ten[MOST_EXPONENT + 1] = {
    1e0L,  1e1L,  1e2L,  1e3L,  1e4L,  1e5L,  1e6L,  1e7L,  1e8L,  1e9L,
    1e10L, 1e11L, 1e12L, 1e13L, 1e14L, 1e15L, 1e16L, 1e17L, 1e18L, 1e19L,
    1e20L, 1e21L, 1e22L, 1e23L, 1e24L, 1e25L, 1e26L, 1e27L};

static inline bool ends_word(char c) {
    return market_is_blank(c) || c == '\n' || c == '\0';
}

// Appends digits to a number, which may wrap, and counts them.
static inline int64_t take_digits(const char **at, uint64_t *number) {
    const char *start = *at;
    const char *next = start;
    uint64_t value = *number;
    for (unsigned digit = 0; (digit = (unsigned char)*next - (unsigned)'0') <= 9; next++)
        value = 10 * value + digit;
    *number = value;
    *at = next;
    return next - start;
}

static inline bool take_minus(const char **at) {
    bool is_negative = **at == '-';
    *at += is_negative || **at == '+';
    return is_negative;
}

// One operation on exact operands is rounded correctly. Rounding that again to a double gives the
// nearest double, unless it lies just halfway between two.
static inline bool scale(uint64_t digits, int64_t exponent, double *real) {
    if ((LDBL_MANT_DIG != 64 && LDBL_MANT_DIG != 113) || llabs(exponent) > MOST_EXPONENT)
        return false;
    long double wide = exponent < 0 ? (long double)digits / powers_of_ten[-exponent]
                                    : (long double)digits * powers_of_ten[exponent];
    *real = (double)wide;
    long double opposite = wide + (wide - *real);
    return wide == *real || opposite != (double)opposite;
}

static inline bool take_decimal(const char **start, double *real) {
    const char *at = *start;
    bool is_negative = take_minus(&at);
    bool has_zeros = *at == '0';
    while (*at == '0')
        at++;
    uint64_t digits = 0;
    int64_t count = take_digits(&at, &digits);
    int64_t exponent = 0;
    if (*at == '.') {
        const char *fraction = ++at;
        while (count == 0 && *at == '0')
            at++;
        count += take_digits(&at, &digits);
        exponent = fraction - at;
    }
    if (count > MOST_DIGITS || (count == 0 && exponent == 0 && !has_zeros))
        return false;
    if (*at == 'e' || *at == 'E') {
        at++;
        bool is_small = take_minus(&at);
        uint64_t power = 0;
        count = take_digits(&at, &power);
        if (count == 0 || count > EXPONENT_DIGITS)
            return false;
        exponent += is_small ? -(int64_t)power : (int64_t)power;
    }
    if (!ends_word(*at) || !scale(digits, exponent, real))
        return false;
    *real = is_negative ? -*real : *real;
    *start = at;
    return true;
}

static bool take_any_real(const char **at, double *real) {
    Label word;
    size_t length = 0;
    for (; !ends_word((*at)[length]); length++) {
        if (length + 1 == sizeof word.chars)
            return false;
        // Fortran's exponent.
        char c = (*at)[length];
        word.chars[length] = (char)(c == 'd' || c == 'D' ? 'e' : c);
    }
    word.chars[length] = '\0';
    char *end = NULL;
    *real = strtod(word.chars, &end);
    *at += length;
    return length > 0 && !*end && !strpbrk(word.chars, "xX");
}

bool market_take_real(const char **at, double *real) {
    return take_decimal(at, real) || take_any_real(at, real);
}

static bool take_any_integer(const char **at, int64_t *integer) {
    char *end = NULL;
    errno = 0;
    *integer = ends_word(**at) ? 0 : strtoll(*at, &end, 10);
    if (end && end > *at && ends_word(*end)) {
        *at = end;
        return errno == 0;
    }
    double real = 0;
    if (!market_take_real(at, &real) || real != trunc(real) || fabs(real) >= 0x1p53)
        return false;
    *integer = (int64_t)real;
    return true;
}

bool market_take_integer(const char **at, int64_t *integer) {
    const char *end = *at;
    uint64_t digits = 0;
    int64_t count = take_digits(&end, &digits);
    if (count == 0 || count >= MOST_DIGITS || !ends_word(*end))
        return take_any_integer(at, integer);
    *integer = (int64_t)digits;
    *at = end;
    return true;
}
