cmake_minimum_required(VERSION 3.26)

find_program(any_compiler NAMES cc gcc clang)
if(NOT any_compiler AND NOT CMAKE_C_COMPILER AND NOT DEFINED ENV{CC})
  message(FATAL_ERROR "stepscope needs a C compiler. Install `build-essential` (Debian, Ubuntu) or `gcc` (Fedora), "
                      "or run `xcode-select --install` (macOS).")
endif()

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(stepscope VERSION ${version} LANGUAGES C)

option(STEPSCOPE_UNIT_TESTS "Build the C unit tests, under ASan and UBSan, instead of the product" OFF)
option(STEPSCOPE_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(STEPSCOPE_UNIT_TESTS)
  find_package(Python 3.11 COMPONENTS Interpreter)
else()
  find_package(Python 3.11 COMPONENTS Interpreter Development.SABIModule)
endif()
if(NOT Python_FOUND)
  message(FATAL_ERROR "stepscope needs Python 3.11 or newer and its headers. "
                      "Install `python3-dev` (Debian, Ubuntu) or `python3-devel` (Fedora).")
endif()
find_package(ZLIB)
if(NOT ZLIB_FOUND)
  message(FATAL_ERROR "stepscope needs zlib's headers. Install `zlib1g-dev` (Debian, Ubuntu) or `zlib-devel` (Fedora).")
endif()
find_package(Threads REQUIRED)
include(cmake/yyjson.cmake)

add_compile_definitions(_GNU_SOURCE SC_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wvla -Wno-missing-field-initializers
                    $<$<BOOL:${STEPSCOPE_WERROR}>:-Werror>)
if(STEPSCOPE_UNIT_TESTS AND NOT CMAKE_CROSSCOMPILING)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

# A file named *_linux.c or *_macos.c is built only for that system.
function(sources_of result)
  list(TRANSFORM ARGN REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/src/\\1/*.c")
  file(GLOB_RECURSE found CONFIGURE_DEPENDS ${ARGN})
  if(APPLE)
    list(FILTER found EXCLUDE REGEX "_linux\\.c$")
  else()
    list(FILTER found EXCLUDE REGEX "_macos\\.c$")
  endif()
  set(${result} ${found} PARENT_SCOPE)
endfunction()

# Everything but main() and the recorder, so that the executable, the extension and the unit tests link the same code.
sources_of(core_sources base stats document platform capture bundle run tensors memory trace evidence findings report
           launch diverge compare fix agents commands)
list(FILTER core_sources EXCLUDE REGEX "/commands/main\\.c$")
add_library(sc_core STATIC ${core_sources})
target_include_directories(sc_core PUBLIC src)
target_link_libraries(sc_core PUBLIC sc_yyjson ZLIB::ZLIB Threads::Threads m $<$<PLATFORM_ID:Linux>:rt> ${CMAKE_DL_LIBS})

sources_of(recorder_sources recorder)
add_library(sc_recorder STATIC ${recorder_sources})
target_link_libraries(sc_recorder PUBLIC sc_core)

add_executable(stepscope src/commands/main.c)
target_link_libraries(stepscope PRIVATE sc_core)

if(STEPSCOPE_UNIT_TESTS)
  set_target_properties(stepscope PROPERTIES EXCLUDE_FROM_ALL ON)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(fuzz)
  return()
endif()

# Outside a wheel, `cmake --install` lays out a prefix that the executable can also find its parts in.
if(NOT SKBUILD_SCRIPTS_DIR)
  set(SKBUILD_SCRIPTS_DIR bin)
  install(DIRECTORY python/stepscope DESTINATION . PATTERN __pycache__ EXCLUDE)
endif()
install(TARGETS stepscope DESTINATION "${SKBUILD_SCRIPTS_DIR}")

if(NOT APPLE)
  sources_of(overlay_sources overlay)
  add_library(stepscope_overlay MODULE ${overlay_sources})
  target_include_directories(stepscope_overlay PRIVATE src)
  target_link_libraries(stepscope_overlay PRIVATE ${CMAKE_DL_LIBS})
  install(TARGETS stepscope_overlay DESTINATION stepscope)
endif()

sources_of(extension_sources extension)
python_add_library(_native MODULE USE_SABI 3.11 WITH_SOABI ${extension_sources})
target_link_libraries(_native PRIVATE sc_recorder)

# A training step leaves none of the hooks' code in the caches, so they cost by how many places it lies in.
include(CheckIPOSupported)
check_ipo_supported(RESULT links_whole)
set_target_properties(_native sc_recorder PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE ${links_whole})
if(NOT APPLE)
  target_compile_options(_native PRIVATE -fno-plt)
  target_compile_options(sc_recorder PRIVATE -fno-plt)
endif()
install(TARGETS _native DESTINATION stepscope)

# The executable checks this, so that it never pairs up with another version's package.
file(WRITE "${CMAKE_BINARY_DIR}/VERSION" "${PROJECT_VERSION}")
install(FILES "${CMAKE_BINARY_DIR}/VERSION" DESTINATION stepscope)
