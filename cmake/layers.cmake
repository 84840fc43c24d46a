# Compiler settings shared by every target of the project.
function(kogia_settings target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF POSITION_INDEPENDENT_CODE ON)
  # No contraction: a sum must round the same way in every tile shape that a compiler inlines.
  target_compile_options(${target} PRIVATE -ffp-contract=off -fno-math-errno
                         -Wall -Wextra -Wpedantic $<$<BOOL:${KOGIA_WERROR}>:-Werror>
                         $<$<CXX_COMPILER_ID:GNU>:-Wshadow=local>)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
    # It suspects every reference from a call that was given a temporary.
    target_compile_options(${target} PRIVATE -Wno-dangling-reference)
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
  # Position-independent code would otherwise keep g++ from inlining any exported function.
  target_compile_options(${target} PRIVATE $<$<PLATFORM_ID:Linux>:-fno-semantic-interposition>)
  if(NOT PROJECT_IS_TOP_LEVEL)
    # The enclosing project's build type and flags must not make the model slow or wrong.
    target_compile_options(${target} BEFORE PRIVATE -O3 -fno-fast-math)
    target_compile_definitions(${target} PRIVATE NDEBUG)
  endif()
  if(KOGIA_SANITIZE)
    set(sanitizers -fsanitize=${KOGIA_SANITIZE} -fno-sanitize-recover=all)
    target_compile_options(${target} PRIVATE ${sanitizers})
    target_link_options(${target} PUBLIC ${sanitizers})
  endif()
endfunction()

# For code that takes no time beside a model's, and long to optimise.
function(kogia_cold target)
  target_compile_options(${target} PRIVATE $<IF:$<CONFIG:Debug>,-O0,-O1>)
endfunction()

# kogia_embed(TARGET FOLDER "FILE..."...) writes FOLDER_files.inc, with a string literal for each
# quoted group. That holds the group's files, one after the other.
function(kogia_embed target folder)
  set(parts "")
  foreach(files IN LISTS ARGN)
    separate_arguments(files UNIX_COMMAND ${files})
    string(APPEND parts "R\"file(")
    foreach(file IN LISTS files)
      set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/${file})
      file(READ ${folder}/${file} text)
      string(APPEND parts "${text}")
    endforeach()
    string(APPEND parts ")file\",\n")
  endforeach()
  file(CONFIGURE OUTPUT ${folder}_files.inc CONTENT "@parts@" @ONLY)
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

# Fills a folder for the include path with links to the current source folder's entries, but for
# those that are layers of their own. A layer inherits these from the layers that it uses, so an
# include that points up does not compile.
function(kogia_link_headers headers)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR}/src ${CMAKE_CURRENT_SOURCE_DIR})
  file(REMOVE_RECURSE ${headers})
  file(MAKE_DIRECTORY ${headers}/${folder})
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src *)
  foreach(entry IN LISTS entries)
    if(NOT EXISTS ${PROJECT_SOURCE_DIR}/src/${entry}/CMakeLists.txt)
      file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/${entry} ${headers}/${entry} SYMBOLIC)
    endif()
  endforeach()
endfunction()

# kogia_layer(NAME SOURCES ... USES layers... LIBRARIES ...) makes `kogia_NAME` from this folder.
function(kogia_layer name)
  cmake_parse_arguments(layer "" "" "SOURCES;USES;LIBRARIES" ${ARGN})
  set(headers ${PROJECT_BINARY_DIR}/layers/${name})
  kogia_link_headers(${headers})
  list(TRANSFORM layer_USES PREPEND kogia_)
  add_library(kogia_${name} STATIC ${layer_SOURCES})
  kogia_settings(kogia_${name})
  target_include_directories(kogia_${name} PUBLIC $<BUILD_INTERFACE:${headers}>
                             $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(kogia_${name} PUBLIC ${layer_USES} ${layer_LIBRARIES})
endfunction()
