// The implicitly shifted QR iteration on a real tridiagonal or bidiagonal matrix, with d on its
// diagonal and e beside it. One lane makes a sweep from the top down, and records its rotations.
// Then each lane applies them all to its own rows of the vectors.
#pragma once

#include "spectra_team.cuh"

template <class R>
struct Rotation {
    R cosine, sine;
};

// The rotation that takes (f, g) to (length, 0).
template <class R>
__device__ __forceinline__ Rotation<R> rotation_of(R f, R g, R &length) {
    R square = fma(f, f, g * g), inverse = inverse_root(square);
    length = square * inverse;
    if (square >= NEGLIGIBLE<R> * NEGLIGIBLE<R>)
        return {f * inverse, g * inverse};
    length = f;
    if (g == 0)
        return {1, 0};
    constexpr R factor = 1 / NEGLIGIBLE<R> / NEGLIGIBLE<R>;
    f *= factor;
    g *= factor;
    square = fma(f, f, g * g);
    inverse = inverse_root(square);
    length = square * inverse / factor;
    return {f * inverse, g * inverse};
}

// The block of a sweep has the rows from `top` to `bottom`, and those e between them.
struct Block {
    short top, bottom;
};

// The lowest block, of those that end at `bottom` or above, in which no e is small beside its
// neighbours or below `floor`. If none is left, its bottom is 0.
template <class R>
__device__ __forceinline__ Block find_block(const R *d, R *e, int bottom, R tolerance, R floor) {
    auto is_small = [&](int i) {
        return fabs(e[i]) <= fma(tolerance, fabs(d[i]) + fabs(d[i + 1]), floor);
    };
    while (bottom > 0 && is_small(bottom - 1))
        bottom--;
    int top = 0;
#pragma unroll 4
    for (int i = 0; i < bottom - 1; i++)
        top = is_small(i) ? i + 1 : top;
    if (top > 0)
        e[top - 1] = 0;
    return {short(top), short(bottom)};
}

// With Wilkinson's shift.
template <class R, class Record>
__device__ __forceinline__ void sweep_tridiagonal(R *d, R *e, int top, int bottom, Record record) {
    R half_gap = (d[bottom - 1] - d[bottom]) / 2, last = e[bottom - 1];
    R square = fma(half_gap, half_gap, last * last);
    R root = copysign(square * inverse_root(square), half_gap);
    R diagonal = d[top];
    R g = fma(last, last * reciprocal_of_ordinary(half_gap + root), diagonal - d[bottom]);
    R below = d[top + 1], beside = e[top], length;
    Rotation<R> turn = {1, 1};
#pragma unroll 1
    for (int i = top; i < bottom; i++) {
        R next_below = d[i + 2], next_beside = e[i + 1];
        R b = turn.cosine * beside;
        turn = rotation_of(g, turn.sine * beside, length);
        R r = fma(below - diagonal, turn.sine, 2 * b * turn.cosine);
        g = fma(turn.cosine, r, -b);
        if (i > top)
            e[i - 1] = length;
        d[i] = fma(turn.sine, r, diagonal);
        diagonal = fma(-turn.sine, r, below);
        record(0, i, turn);
        below = next_below;
        beside = next_beside;
    }
    d[bottom] = diagonal;
    e[bottom - 1] = g;
}

// Demmel and Kahan's sweep, which subtracts nothing and moves a zero of the diagonal to the bottom.
template <class R, class Record>
__device__ __forceinline__ void sweep_without_shift(R *d, R *e, int top, int bottom,
                                                    Record record) {
    Rotation<R> right = {1, 0}, left = {1, 0};
#pragma unroll 1
    for (int i = top; i < bottom; i++) {
        R length;
        right = rotation_of(d[i] * right.cosine, e[i], length);
        if (i > top)
            e[i - 1] = left.sine * length;
        left = rotation_of(left.cosine * length, d[i + 1] * right.sine, d[i]);
        record(0, i, left);
        record(1, i, right);
    }
    R last = d[bottom] * right.cosine;
    d[bottom] = last * left.cosine;
    e[bottom - 1] = last * left.sine;
}

// Golub and Kahan's sweep. The shift is the smaller singular value of the last two rows.
template <class R, class Record>
__device__ __forceinline__ void sweep_bidiagonal(R *d, R *e, int top, int bottom, Record record) {
    R least = fabs(d[bottom]), most = least;
#pragma unroll 4
    for (int i = top; i < bottom; i++) {
        least = fmin(least, fabs(d[i]));
        most = fmax(most, fmax(fabs(d[i]), fabs(e[i])));
    }
    if (least <= EPSILON<R> * most)
        return sweep_without_shift(d, e, top, bottom, record);
    R p = fabs(d[bottom - 1]), q = fabs(d[bottom]), corner = e[bottom - 1] * e[bottom - 1];
    R outer = fma(p + q, p + q, corner), inner = fma(p - q, p - q, corner);
    R sum = fma(outer, inverse_root(outer), inner * inverse_root(inner));
    R shift = 2 * p * (q * reciprocal_of_ordinary(sum));
    R diagonal = d[top], beside = e[top], below = d[top + 1], g = beside, length;
    R f = (fabs(diagonal) - shift) *
          fma(shift, reciprocal_of_ordinary(diagonal), copysign(R(1), diagonal));
#pragma unroll 1
    for (int i = top; i < bottom; i++) {
        R next_below = d[i + 2], next_beside = e[i + 1];
        Rotation<R> right = rotation_of(f, g, length);
        if (i > top)
            e[i - 1] = length;
        f = fma(right.cosine, diagonal, right.sine * beside);
        beside = fma(right.cosine, beside, -right.sine * diagonal);
        Rotation<R> left = rotation_of(f, right.sine * below, length);
        below *= right.cosine;
        d[i] = length;
        f = fma(left.cosine, beside, left.sine * below);
        g = left.sine * next_beside;
        diagonal = fma(left.cosine, below, -left.sine * beside);
        beside = left.cosine * next_beside;
        below = next_below;
        record(0, i, left);
        record(1, i, right);
    }
    d[bottom] = diagonal;
    e[bottom - 1] = f;
}

// Applies turns[i] to the elements i and i + 1 of a row, for each i of the block in turn.
template <int ahead, class T, class R>
__device__ __forceinline__ void rotate_row(T *row, int pitch, const Rotation<R> *turns,
                                           Block block) {
    auto combine = [](R x, T a, R y, T b) {
        if constexpr (is_complex<T>)
            return T{fma(x, a.re, y * b.re), fma(x, a.im, y * b.im)};
        else
            return fma(x, a, y * b);
    };
    T held = row[block.top * pitch];
    load_ahead<ahead>(
        {block.top, block.bottom}, 1,
        [&](int i) {
            return Pair<Rotation<R>, T>{turns[i], row[(i + 1) * pitch]};
        },
        [&](int i, Pair<Rotation<R>, T> loaded) {
            auto [turn, next] = loaded;
            row[i * pitch] = combine(turn.cosine, held, turn.sine, next);
            held = combine(-turn.sine, held, turn.cosine, next);
        });
    row[block.bottom * pitch] = held;
}
