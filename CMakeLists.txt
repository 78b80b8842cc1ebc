cmake_minimum_required(VERSION 3.18)
project(tilewright VERSION 0.1.0 LANGUAGES C)

option(TW_WERROR "Treat warnings as errors" OFF)
option(TW_PYTHON "Build the Python extension, if Python's headers are found" ON)
option(TW_TESTS "Build the C tests and the PTX emulator" ON)
set(TW_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")

include(GNUInstallDirs)
find_package(Threads REQUIRED)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra $<$<BOOL:${TW_WERROR}>:-Werror>)
add_compile_definitions(_GNU_SOURCE)
# The disk cache tells one build of Tilewright from another by this note.
add_link_options(LINKER:--build-id=sha1)
if(TW_SANITIZE)
    add_compile_options(-fsanitize=${TW_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g)
    add_link_options(-fsanitize=${TW_SANITIZE})
endif()

# ---- The library ----

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER library_sources EXCLUDE REGEX "/src/cli/[^/]*$")
set(system_libraries Threads::Threads ${CMAKE_DL_LIBS} m)

add_library(tilewright_objects OBJECT ${library_sources})
target_include_directories(tilewright_objects PUBLIC include src)
target_link_libraries(tilewright_objects PUBLIC ${system_libraries})

add_library(tilewright SHARED $<TARGET_OBJECTS:tilewright_objects>)
set_target_properties(tilewright PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

# Inside this tree, whatever links the static library also sees the private headers.
add_library(tilewright_static STATIC $<TARGET_OBJECTS:tilewright_objects>)
set_target_properties(tilewright_static PROPERTIES OUTPUT_NAME tilewright)
target_include_directories(tilewright_static PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>)

foreach(library tilewright tilewright_static)
    target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                 $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()
target_link_libraries(tilewright PRIVATE ${system_libraries})
target_link_libraries(tilewright_static PUBLIC ${system_libraries})

# ---- twc ----

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.c)
if(cli_sources)
    add_executable(twc ${cli_sources})
    target_link_libraries(twc PRIVATE tilewright_static)
    if(SKBUILD)
        install(TARGETS twc DESTINATION ${SKBUILD_SCRIPTS_DIR})
    endif()
endif()

# ---- The Python extension ----

if(SKBUILD)
    find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
elseif(TW_PYTHON AND NOT TW_SANITIZE)
    find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
endif()
file(GLOB extension_sources CONFIGURE_DEPENDS python/extension/*.c)
if(Python_FOUND AND extension_sources)
    Python_add_library(_core MODULE WITH_SOABI ${extension_sources})
    target_link_libraries(_core PRIVATE tilewright_static)
    # The extension's copy of the library is its own, whatever other copy the process has loaded.
    target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
    if(SKBUILD)
        install(TARGETS _core tilewright_static DESTINATION tilewright) # exported kernels link the second
    else()
        # So that the package runs from the checkout, with PYTHONPATH=python.
        set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/tilewright)
        add_custom_command(TARGET _core POST_BUILD COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:tilewright_static>
                                                           $<TARGET_FILE_DIR:_core>)
    endif()
endif()

# ---- Tests and installation ----

if(NOT SKBUILD)
    if(TW_TESTS)
        enable_testing()
        foreach(folder tests/c tests/emulator)
            if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
                add_subdirectory(${folder})
            endif()
        endforeach()
    endif()
    include(cmake/install.cmake)
endif()
