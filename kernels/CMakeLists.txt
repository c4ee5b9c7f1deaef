# Kernels that nvcc compiles now, behind C launchers.
file(GLOB compiled CONFIGURE_DEPENDS *.cu)
add_library(lapipe_kernels STATIC ${compiled})
target_include_directories(lapipe_kernels PUBLIC . PRIVATE ${PROJECT_SOURCE_DIR}/src/base)
target_compile_options(lapipe_kernels PRIVATE --extended-lambda -Xcompiler=-Wall,-Wextra
  $<$<BOOL:${LAPIPE_WERROR}>:--Werror=all-warnings>)
set_target_properties(lapipe_kernels PROPERTIES
  CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY Shared CUDA_VISIBILITY_PRESET hidden)

# Headers that NVRTC compiles during a run, with the source that lapipe generates.
file(GLOB headers CONFIGURE_DEPENDS *.cuh program_launch.h
  ${PROJECT_SOURCE_DIR}/src/base/host_device.h
  ${PROJECT_SOURCE_DIR}/src/base/bessel*.h ${PROJECT_SOURCE_DIR}/src/base/incomplete_*.h
  ${PROJECT_SOURCE_DIR}/src/base/normal_distribution.h
  ${PROJECT_SOURCE_DIR}/src/base/float16.h ${PROJECT_SOURCE_DIR}/src/base/philox.h
  ${PROJECT_SOURCE_DIR}/src/base/scaled_sum.h ${PROJECT_SOURCE_DIR}/src/base/triangles.h)
add_library(lapipe_kernel_sources STATIC)
lapipe_embed(lapipe_kernel_sources embedded_header ${headers})
target_include_directories(lapipe_kernel_sources PUBLIC .)
