# Writes OUTPUT, a C file that holds the text of each of HEADERS, for NVRTC to include.
set(names "")
set(texts "")
foreach(header IN LISTS HEADERS)
  cmake_path(GET header FILENAME name)
  file(READ ${header} hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
  string(APPEND names "    \"${name}\",\n")
  string(APPEND texts "    (const char[]){${bytes}0},\n")
endforeach()
list(LENGTH HEADERS count)
file(WRITE ${OUTPUT}
  "const int embedded_header_count = ${count};\n"
  "const char *const embedded_header_names[] = {\n${names}};\n"
  "const char *const embedded_header_texts[] = {\n${texts}};\n")
