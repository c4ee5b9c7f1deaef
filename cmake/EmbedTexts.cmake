# Writes OUTPUT, a C file that holds the text of each of FILES, in variables that begin with NAME.
set(names "")
set(texts "")
foreach(file IN LISTS FILES)
  cmake_path(GET file FILENAME name)
  file(READ ${file} hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
  string(APPEND names "    \"${name}\",\n")
  string(APPEND texts "    (const char[]){${bytes}0},\n")
endforeach()
list(LENGTH FILES count)
file(WRITE ${OUTPUT}
  "const int ${NAME}_count = ${count};\n"
  "const char *const ${NAME}_names[] = {\n${names}};\n"
  "const char *const ${NAME}_texts[] = {\n${texts}};\n")
