// Every algorithm. Of those for one primitive, the first whose `is_fastest` holds is chosen, and
// otherwise the cheapest, or the first of several that cost the same. A row is called
// "primitive.name" in LAPIPE_ALGORITHM, and tests/cli/test_algorithms.py forces each.
//
// The file that includes this defines ALGORITHM.

ALGORITHM(program_generated)
ALGORITHM(program_bundled)
ALGORITHM(rows_generated)

ALGORITHM(gemm_small)
ALGORITHM(gemm_library)
ALGORITHM(gemm_bundled)
ALGORITHM(symm_library)
ALGORITHM(syrk_gram)
ALGORITHM(syrk_library)
ALGORITHM(syrk_bundled)
ALGORITHM(syr2k_library)
ALGORITHM(trmm_library)

ALGORITHM(trsm_small)
ALGORITHM(trsm_substitution)
ALGORITHM(trsm_batched)
ALGORITHM(trsm_library)
ALGORITHM(trsm_bundled)

ALGORITHM(potrf_small)
ALGORITHM(potrf_batched)
ALGORITHM(potrf_library)
ALGORITHM(potrf_bundled)
ALGORITHM(potrf_tiled)

ALGORITHM(getrf_cholesky)
ALGORITHM(getrf_small)
ALGORITHM(getrf_batched)
ALGORITHM(getrf_library)
ALGORITHM(getrf_bundled)
ALGORITHM(getrf_tiled)
ALGORITHM(permutation_small)
ALGORITHM(permutation_kernel)
ALGORITHM(permutation_bundled)

ALGORITHM(getrs_fused)
ALGORITHM(getrs_triangles)
ALGORITHM(potrs_fused)
ALGORITHM(potrs_triangles)
ALGORITHM(gesv_small)

ALGORITHM(det_lu)
ALGORITHM(det_scaled_lu)

ALGORITHM(qr_householder)
ALGORITHM(qr_tsqr)
ALGORITHM(geqrf_library)
ALGORITHM(orgqr_library)

ALGORITHM(lstsq_qr)
ALGORITHM(lstsq_svd)

ALGORITHM(svd_small)
ALGORITHM(svd_qr)
ALGORITHM(svd_verified)
ALGORITHM(svd_perturbed)
ALGORITHM(gesvd_small)
ALGORITHM(gesvd_polar)
ALGORITHM(gesvd_library)
ALGORITHM(eigh_small)
ALGORITHM(eigh_verified)
ALGORITHM(eigh_perturbed)
ALGORITHM(syevd_small)
ALGORITHM(syevd_library)
ALGORITHM(eig_verified)
ALGORITHM(eig_reflected)
ALGORITHM(geev_small)
ALGORITHM(geev_library)

ALGORITHM(eigsh_filtered)
ALGORITHM(eigsh_full)
ALGORITHM(svds_projected)
ALGORITHM(svds_filtered)
ALGORITHM(svds_full)

ALGORITHM(expm_taylor)

ALGORITHM(variance_two_pass)
ALGORITHM(variance_shifted)

ALGORITHM(scan_kernel)
ALGORITHM(sort_kernel)
ALGORITHM(merge_kernel)
ALGORITHM(scatter_privatised)
ALGORITHM(scatter_partitioned)
ALGORITHM(scatter_atomic)
ALGORITHM(scatter_sorted)
