// A warp's tile of a matrix product, summed in double precision on the tensor cores.
#pragma once

#include "matrices.cuh"

// C += A B, for 16 rows, 8 columns and 4 terms. Lane 4 g + t has A[g][t] and A[g + 8][t], B[t][g],
// and of C the columns 2 t and 2 t + 1, first of row g and then of row g + 8.
__device__ __forceinline__ void multiply_fragments(double (&c)[4], double top, double bottom,
                                                   double b) {
#if __CUDA_ARCH__ >= 900
    asm volatile("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, "
                 "{%6}, {%0, %1, %2, %3};"
                 : "+d"(c[0]), "+d"(c[1]), "+d"(c[2]), "+d"(c[3])
                 : "d"(top), "d"(bottom), "d"(b));
#elif __CUDA_ARCH__ >= 800
#pragma unroll
    for (int half = 0; half < 2; half++)
        asm volatile(
            "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+d"(c[2 * half]), "+d"(c[2 * half + 1])
            : "d"(half ? bottom : top), "d"(b));
#else
#pragma unroll 1
    for (unsigned term = 0; term < 4; term++) {
        double rows[] = {from_lane(top, term, 4), from_lane(bottom, term, 4)};
        unsigned first = threadIdx.x % 4 * 8 + term;
        double columns[] = {from_lane(b, first), from_lane(b, first + 4)};
#pragma unroll
        for (int i = 0; i < 4; i++)
            c[i] = fma(rows[i / 2], columns[i % 2], c[i]);
    }
#endif
}

// Its operands are functions of two indices, which each lane calls for its own fragments, so they
// come straight from memory in any layout.
template <class T, int rows, int columns>
struct ProductTile {
    static_assert(rows % 16 == 0 && columns % 8 == 0);
    static constexpr int down = rows / 16, across = columns / 8, parts = 1 + is_complex<T>;
    double sums[parts][down][across][4];

    // Calls `visit` with the row, the column and the parts of each of this lane's entries.
    template <class Visit>
    __device__ __forceinline__ void each(Visit visit) {
        int group = threadIdx.x % WARP / 4, place = threadIdx.x % 4;
#pragma unroll
        for (int at = 0; at < down * across * 4; at++) {
            int i = at / 4 / across, j = at / 4 % across, k = at % 4;
            visit(16 * i + k / 2 * 8 + group, 8 * j + 2 * place + k % 2, sums[0][i][j][k],
                  sums[parts - 1][i][j][k]);
        }
    }

    template <class Entry>
    __device__ __forceinline__ void load(Entry entry) {
        each([&](int row, int column, double &re, double &im) {
            T value = entry(row, column);
            im = op_imag(value);
            re = op_real(value);
        });
    }

    // Subtracts left(row, term) right(term, column), for a whole number of groups of `unrolled`
    // terms. The loads of a group are in flight together.
    template <int unrolled, class Left, class Right>
    __device__ __forceinline__ void subtract(int begin, int end, Left left, Right right) {
        int group = threadIdx.x % WARP / 4, place = threadIdx.x % 4;
#pragma unroll 1
        for (int first = begin; first < end; first += unrolled) {
            T a[unrolled / 4][2 * down], b[unrolled / 4][across];
#pragma unroll
            for (int k = 0; k < unrolled / 4; k++) {
#pragma unroll
                for (int i = 0; i < 2 * down; i++)
                    a[k][i] = left(8 * i + group, first + 4 * k + place);
#pragma unroll
                for (int j = 0; j < across; j++)
                    b[k][j] = right(first + 4 * k + place, 8 * j + group);
            }
#pragma unroll
            for (int at = 0; at < unrolled / 4 * down * across; at++) {
                int k = at / (down * across), i = at / across % down, j = at % across;
                T top = a[k][2 * i], bottom = a[k][2 * i + 1], term = b[k][j];
                multiply_fragments(sums[0][i][j], op_real(top), op_real(bottom), -op_real(term));
                if constexpr (is_complex<T>) {
                    multiply_fragments(sums[1][i][j], top.re, bottom.re, -term.im);
                    multiply_fragments(sums[0][i][j], top.im, bottom.im, term.im);
                    multiply_fragments(sums[1][i][j], top.im, bottom.im, -term.re);
                }
            }
        }
    }

    // Calls `keep` with the row, the column and the value of each of this lane's entries.
    template <class Keep>
    __device__ __forceinline__ void store(Keep keep) {
        each([&](int row, int column, double re, double im) {
            keep(row, column, op_cast<T>(Complex<double>{re, im}));
        });
    }
};
