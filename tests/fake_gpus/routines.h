// The routines of cuBLAS and cuSOLVER that lapipe calls, for a file that defines ROUTINE(kind of
// handle, name, arguments after the handle). P is a pointer and N a number.

#define COMPLEX(kind, library, routine, ...)                                                       \
    ROUTINE(kind, library##C##routine, __VA_ARGS__)                                                \
    ROUTINE(kind, library##Z##routine, __VA_ARGS__)
#define REALS(kind, library, routine, ...)                                                         \
    ROUTINE(kind, library##S##routine, __VA_ARGS__)                                                \
    ROUTINE(kind, library##D##routine, __VA_ARGS__)
#define ALL_TYPES(...) REALS(__VA_ARGS__) COMPLEX(__VA_ARGS__)

ROUTINE(KIND_BLAS, cublasSetWorkspace_v2, P, N)
ROUTINE(KIND_BLAS, cublasSetPointerMode_v2, N)
ALL_TYPES(KIND_BLAS, cublas, gemm_v2_64, N, N, N, N, N, P, P, N, P, N, P, P, N)
ROUTINE(KIND_BLAS, cublasZgemm3m_64, N, N, N, N, N, P, P, N, P, N, P, P, N)
ALL_TYPES(KIND_BLAS, cublas, gemmBatched_64, N, N, N, N, N, P, P, N, P, N, P, P, N, N)
ALL_TYPES(KIND_BLAS, cublas, gemmStridedBatched_64, N, N, N, N, N, P, P, N, N, P, N, N, P, P, N, N,
          N)
ROUTINE(KIND_BLAS, cublasGemmStridedBatchedEx_64, N, N, N, N, N, P, P, N, N, N, P, N, N, N, P, P, N,
        N, N, N, N, N)
ALL_TYPES(KIND_BLAS, cublas, geam_64, N, N, N, N, P, P, N, P, P, N, P, N)
ALL_TYPES(KIND_BLAS, cublas, dgmm_64, N, N, N, P, N, P, N, P, N)
ALL_TYPES(KIND_BLAS, cublas, symm_v2_64, N, N, N, N, P, P, N, P, N, P, P, N)
ALL_TYPES(KIND_BLAS, cublas, syrk_v2_64, N, N, N, N, P, P, N, P, P, N)
ALL_TYPES(KIND_BLAS, cublas, syr2k_v2_64, N, N, N, N, P, P, N, P, N, P, P, N)
ALL_TYPES(KIND_BLAS, cublas, trmm_v2_64, N, N, N, N, N, N, P, P, N, P, N, P, N)
ALL_TYPES(KIND_BLAS, cublas, trsm_v2_64, N, N, N, N, N, N, P, P, N, P, N)
ALL_TYPES(KIND_BLAS, cublas, trsmBatched_64, N, N, N, N, N, N, P, P, N, P, N, N)
ROUTINE(KIND_BLAS, cublasZtrmv_v2_64, N, N, N, N, P, N, P, N)
ROUTINE(KIND_BLAS, cublasDscal_v2_64, N, P, P, N)
ROUTINE(KIND_BLAS, cublasZscal_v2_64, N, P, P, N)
ALL_TYPES(KIND_BLAS, cublas, getrfBatched, N, P, N, P, P, N)
COMPLEX(KIND_BLAS, cublas, hemm_v2_64, N, N, N, N, P, P, N, P, N, P, P, N)
COMPLEX(KIND_BLAS, cublas, herk_v2_64, N, N, N, N, P, P, N, P, P, N)
COMPLEX(KIND_BLAS, cublas, her2k_v2_64, N, N, N, N, P, P, N, P, N, P, P, N)

ALL_TYPES(KIND_SOLVER, cusolverDn, potrfBatched, N, N, P, N, P, N)
REALS(KIND_SOLVER, cusolverDn, orgqr, N, N, N, P, N, P, P, N, P)
COMPLEX(KIND_SOLVER, cusolverDn, ungqr, N, N, N, P, N, P, P, N, P)
REALS(KIND_SOLVER, cusolverDn, orgqr_bufferSize, N, N, N, P, N, P, P)
COMPLEX(KIND_SOLVER, cusolverDn, ungqr_bufferSize, N, N, N, P, N, P, P)
ROUTINE(KIND_SOLVER, cusolverDnXpotrf, P, N, N, N, P, N, N, P, N, P, N, P)
ROUTINE(KIND_SOLVER, cusolverDnXpotrf_bufferSize, P, N, N, N, P, N, N, P, P)
ROUTINE(KIND_SOLVER, cusolverDnXgetrf, P, N, N, N, P, N, P, N, P, N, P, N, P)
ROUTINE(KIND_SOLVER, cusolverDnXgetrf_bufferSize, P, N, N, N, P, N, N, P, P)
ROUTINE(KIND_SOLVER, cusolverDnXgeqrf, P, N, N, N, P, N, N, P, N, P, N, P, N, P)
ROUTINE(KIND_SOLVER, cusolverDnXgeqrf_bufferSize, P, N, N, N, P, N, N, P, N, P, P)
ROUTINE(KIND_SOLVER, cusolverDnXgesvd, P, N, N, N, N, N, P, N, N, P, N, P, N, N, P, N, N, P, N, P,
        N, P)
ROUTINE(KIND_SOLVER, cusolverDnXgesvd_bufferSize, P, N, N, N, N, N, P, N, N, P, N, P, N, N, P, N, N,
        P, P)
ROUTINE(KIND_SOLVER, cusolverDnXgesvdp, P, N, N, N, N, N, P, N, N, P, N, P, N, N, P, N, N, P, N, P,
        N, P, P)
ROUTINE(KIND_SOLVER, cusolverDnXgesvdp_bufferSize, P, N, N, N, N, N, P, N, N, P, N, P, N, N, P, N,
        N, P, P)
ROUTINE(KIND_SOLVER, cusolverDnXsyevd, P, N, N, N, N, P, N, N, P, N, P, N, P, N, P)
ROUTINE(KIND_SOLVER, cusolverDnXsyevd_bufferSize, P, N, N, N, N, P, N, N, P, N, P, P)
ROUTINE(KIND_SOLVER, cusolverDnXsyevBatched, P, N, N, N, N, P, N, N, P, N, P, N, P, N, P, N)
ROUTINE(KIND_SOLVER, cusolverDnXsyevBatched_bufferSize, P, N, N, N, N, P, N, N, P, N, P, P, N)
ROUTINE(KIND_SOLVER, cusolverDnXgeev, P, N, N, N, N, P, N, N, P, N, P, N, N, P, N, N, P, N, P, N, P)
ROUTINE(KIND_SOLVER, cusolverDnXgeev_bufferSize, P, N, N, N, N, P, N, N, P, N, P, N, N, P, N, N, P,
        P)
