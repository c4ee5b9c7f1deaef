# A copy of the program in emulated-gpu/, where it finds backend.c in place of the CPU backend.
set(folder ${PROJECT_BINARY_DIR}/emulated-gpu)
set(cpu_backend ${PROJECT_SOURCE_DIR}/src/exec/cpu/backend.c)
set_source_files_properties(${cpu_backend} PROPERTIES
  COMPILE_DEFINITIONS "lapipe_backend=cpu_backend;cpu_run_task=run_or_emulate")
add_library(emulated-backend MODULE backend.c ../unit/emulator.c ${cpu_backend}
  "$<FILTER:$<TARGET_OBJECTS:lapipe-cpu>,EXCLUDE,/backend\\.c\\.o$>")
set_target_properties(emulated-backend PROPERTIES
  PREFIX "" OUTPUT_NAME lapipe-cpu LIBRARY_OUTPUT_DIRECTORY ${folder})
target_include_directories(emulated-backend PRIVATE ../unit)
target_compile_definitions(emulated-backend PRIVATE SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
target_link_libraries(emulated-backend PRIVATE
  $<TARGET_PROPERTY:lapipe-cpu,LINK_LIBRARIES> lapipe_codegen ${CMAKE_DL_LIBS})
add_dependencies(emulated-backend lapipe-cpu)
add_custom_target(emulated-gpu ALL
  COMMAND ${CMAKE_COMMAND} -E copy_if_different $<TARGET_FILE:lapipe> ${folder}/lapipe
  DEPENDS lapipe emulated-backend)
