# Defines the target `sc_yyjson`: the system's yyjson if there is one, otherwise upstream's two files as
# carried by the pinned `yyjson` distribution from PyPI, checked by hash.

find_package(yyjson 0.10 CONFIG QUIET)
if(yyjson_FOUND)
  add_library(sc_yyjson INTERFACE)
  target_link_libraries(sc_yyjson INTERFACE yyjson::yyjson)
  return()
endif()

execute_process(
  COMMAND "${Python_EXECUTABLE}" -c
          "import importlib.metadata as m; print(m.distribution('yyjson').locate_file('yyjson'), end='')"
  OUTPUT_VARIABLE yyjson_source RESULT_VARIABLE yyjson_missing ERROR_QUIET)
if(yyjson_missing)
  message(FATAL_ERROR "stepscope needs yyjson. Run `${Python_EXECUTABLE} -m pip install yyjson==4.0.6`, "
                      "or install your system's package (libyyjson-dev, yyjson-devel).")
endif()

set(yyjson_copy "${CMAKE_BINARY_DIR}/yyjson")
function(take_yyjson_file name expected)
  file(SHA256 "${yyjson_source}/${name}" actual)
  if(NOT actual STREQUAL expected)
    message(FATAL_ERROR "${yyjson_source}/${name} is not the file from yyjson==4.0.6 (SHA-256 ${actual}).")
  endif()
  configure_file("${yyjson_source}/${name}" "${yyjson_copy}/${name}" COPYONLY)
endfunction()
take_yyjson_file(yyjson.c 26e50ca6a9a08d88b15ed7a47c144e29766216d134cad3a016de6163c5bb224d)
take_yyjson_file(yyjson.h 1d63b4e449f5b24116afab40b8f1b79f2703d5905aa8ab4ca46c97b7e513ba04)

add_library(sc_yyjson STATIC "${yyjson_copy}/yyjson.c")
target_include_directories(sc_yyjson SYSTEM PUBLIC "${yyjson_copy}")
target_compile_definitions(sc_yyjson PUBLIC yyjson_api=)

# yyjson's licence notice is the comment that opens its header.
file(READ "${yyjson_source}/yyjson.h" yyjson_header LIMIT 2000)
string(FIND "${yyjson_header}" "*/" yyjson_notice_end)
string(SUBSTRING "${yyjson_header}" 0 ${yyjson_notice_end} yyjson_header)
file(WRITE "${yyjson_copy}/yyjson.txt" "${yyjson_header}*/\n")
install(FILES "${yyjson_copy}/yyjson.txt" DESTINATION stepscope/notices)
