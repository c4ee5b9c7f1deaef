// The regularised incomplete beta function and Student's t, for the host and the device.
#pragma once

#include "incomplete_gamma.h"

// A continued fraction that takes more terms gives NaN.
enum { SPECIAL_MOST_TERMS = 1 << 20 };

// A continued fraction as the sum of the differences of its convergents (Steed's method).
typedef struct Fraction {
    double value, change, ratio;
} Fraction;

// first + above / (below + ...)
HOST_DEVICE Fraction fraction_start(double first, double above, double below) {
    Fraction fraction = {first + above / below, above / below, 1 / below};
    return fraction;
}

HOST_DEVICE void fraction_extend(Fraction *fraction, double above, double below) {
    double ratio = 1 / (below + above * fraction->ratio);
    fraction->change *= -above * fraction->ratio * ratio;
    fraction->value += fraction->change;
    fraction->ratio = ratio;
}

HOST_DEVICE bool fraction_is_changing(const Fraction *fraction) {
    return fabs(fraction->change) > SPECIAL_EPSILON * fabs(fraction->value);
}

// The arguments of I_x(a, b). Both x and y = 1 - x have full relative accuracy.
typedef struct BetaPoint {
    double a, b, x, y;
} BetaPoint;

// a - (a + b) x, to full relative accuracy where that is near 0.
HOST_DEVICE double beta_excess(BetaPoint at) {
    double sum = at.a + at.b;
    double lost = fmin(at.a, at.b) - (sum - fmax(at.a, at.b));
    return at.x < at.y ? fma(-sum, at.x, at.a) - lost * at.x : fma(sum, at.y, -at.b) + lost * at.y;
}

// x^a y^b / B(a, b)
HOST_DEVICE double beta_prefactor(BetaPoint at, double excess) {
    double sum = at.a + at.b;
    if (sum < 2 * STIRLING_FROM)
        return exp(at.a * log(at.x) + at.b * log(at.y) +
                   (log_gamma(sum) - log_gamma(at.a) - log_gamma(at.b)));
    return sqrt(at.a / sum * at.b / (2 * SPECIAL_PI)) *
           exp(stirling_error(sum) - stirling_error(at.a) - stirling_error(at.b) -
               deviance(at.a, sum * at.x, excess) - deviance(at.b, sum * at.y, -excess));
}

// DiDonato and Morris's continued fraction (1992), in which nothing cancels for a large a.
HOST_DEVICE double beta_fraction(BetaPoint at, double excess) {
    double prefactor = beta_prefactor(at, excess);
    if (prefactor == 0)
        return 0;
    double before = 1 / (at.a + 1);
    Fraction fraction = fraction_start(0, 1, at.a * before * (excess + 1));
    for (int k = 1; fraction_is_changing(&fraction); k++) {
        if (k > SPECIAL_MOST_TERMS)
            return SPECIAL_NAN;
        double after = 1 / (at.a + (2 * k + 1));
        double shared = k * (at.b - k) * at.x;
        double above = (at.a + (k - 1)) * before * ((at.a + at.b + (k - 1)) * before * at.x);
        fraction_extend(&fraction, above * shared,
                        k + shared * before + (at.a + k) * after * (excess + 1 + k * (1 + at.y)));
        before = after;
    }
    return prefactor * fraction.value;
}

// For a large a and b, within a few standard deviations of the mean, where the fraction is slow.
// In the variable z with the exponent -z^2 / 2, the density is the normal one times a power series
// (Temme, 1987), which is integrated term by term.
HOST_DEVICE double beta_expansion(BetaPoint at, double excess) {
    double sum = at.a + at.b;
    double exponent = deviance(at.a, sum * at.x, excess) + deviance(at.b, sum * at.y, -excess);
    double z = copysign(sqrt(2 * exponent), -excess);
    double r = 1 / sum;
    double s = sqrt(at.b / sum) / sqrt(at.a) - sqrt(at.a / sum) / sqrt(at.b);
    const double series[] = {-s / 3, s * s / 12 + r / 4, -s * (s * s * (2. / 135) + r / 15),
                             (s * s + 3 * r) * (s * s + 3 * r) / 864,
                             s * (s * s * (s * s / 2835 + r / 378) + r * r / 210)};
    // The integrals of z^k and of z^(k - 1) times the normal density.
    double boundary = exp(-exponent - SPECIAL_LOG_ROOT_TWO_PI);
    double moment = normcdf(z);
    double earlier = 0;
    double total = moment;
    for (int k = 0; k < 5; k++) {
        double next = k * earlier - boundary;
        total += series[k] * next;
        earlier = moment;
        moment = next;
        boundary *= z;
    }
    return total * exp(stirling_error(sum) - stirling_error(at.a) - stirling_error(at.b));
}

// log(gamma(b + a) / gamma(b)), to an accuracy relative to a small a.
HOST_DEVICE double log_rising_factorial(double b, double a) {
    double sum = 0;
    for (int k = 0; k < STIRLING_FROM && b < STIRLING_FROM; k++) {
        sum -= log1p(a / b);
        b += 1;
    }
    double growth = log1p(a / b);
    double power = b;
    for (int k = 0; k < STIRLING_TERMS; k++) {
        power /= b * b;
        sum += stirling_coefficient(k) * power * expm1(-(2 * k + 1) * growth);
    }
    return sum + ((b - 0.5) * growth - a) + a * log(a + b);
}

// 1 - I_x(a, b) for a small a, where I is near 1, from its power series.
HOST_DEVICE double beta_complement_series(BetaPoint at) {
    double sum = 0;
    double power = 1;
    for (int k = 1; fabs(power) > SPECIAL_EPSILON; k++) {
        power *= (k - at.b) * at.x / k;
        sum += power / (at.a + k);
    }
    double leading =
        expm1(at.a * log(at.x) + log_rising_factorial(at.b, at.a) - log_gamma_1p(at.a));
    return -leading - (1 + leading) * at.a * sum;
}

// For finite, positive a and b.
HOST_DEVICE double beta_at(BetaPoint at) {
    if (at.x == 0 || at.y == 0)
        return at.y == 0;
    double excess = beta_excess(at);
    if (fmin(at.a, at.b) > 5e4 && fabs(excess) < 4 * sqrt(at.a / (at.a + at.b) * at.b))
        return beta_expansion(at, excess);
    bool is_mirrored = excess < at.x - at.y; // x > (a + 1) / (a + b + 2)
    BetaPoint mirror = {at.b, at.a, at.y, at.x};
    if (is_mirrored && at.b < 0.1)
        return beta_complement_series(mirror);
    double direct = beta_fraction(is_mirrored ? mirror : at, is_mirrored ? -excess : excess);
    return is_mirrored ? 1 - direct : direct > 1 ? 1 : direct;
}

HOST_DEVICE double incomplete_beta(double a, double b, double x) {
    if (!(a >= 0 && b >= 0 && x >= 0 && x <= 1) || (a == b && (a == 0 || isinf(a))))
        return SPECIAL_NAN;
    // In the limit all the weight is at one end.
    if (a == 0 || isinf(b))
        return x > 0;
    if (b == 0 || isinf(a))
        return x == 1;
    // Where their sum overflows, only their ratio counts.
    double scale = isinf(a + b) ? 0.5 : 1;
    BetaPoint at = {scale * a, scale * b, x, 1 - x};
    return beta_at(at);
}

HOST_DEVICE double student_cdf(double freedom, double t) {
    if (!(freedom > 0) || isnan(t))
        return SPECIAL_NAN;
    if (freedom > 1e25)
        return normcdf(t);
    // Where its square might overflow, the tail is a power of t.
    const double far = 1e100;
    double size = fmin(fabs(t), far);
    double total = freedom + size * size;
    BetaPoint at = {freedom / 2, 0.5, freedom / total, size * size / total};
    double tail = beta_at(at) / 2;
    if (fabs(t) > far)
        tail *= pow(far / fabs(t), freedom);
    return t < 0 ? tail : 1 - tail;
}
