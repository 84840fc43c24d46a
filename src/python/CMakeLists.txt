# The module kogia._core. Like the command, it has the engine's code but only its public headers.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 3 CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/kogia)
set(headers ${PROJECT_BINARY_DIR}/layers/python)
kogia_link_headers(${headers})
nanobind_add_module(kogia_core NB_SUPPRESS_WARNINGS PROTECT_STACK
                    chat.cc generation.cc interrupts.cc model.cc module.cc training.cc)
kogia_settings(kogia_core)
kogia_cold(kogia_core)
set_target_properties(kogia_core PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
target_include_directories(kogia_core PRIVATE ${headers} ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(kogia_core PRIVATE KOGIA_VERSION="${PROJECT_VERSION}")
# Not a unit of ours for clang-tidy.
get_target_property(nanobind_library kogia_core LINK_LIBRARIES)
set_target_properties(${nanobind_library} PROPERTIES UNITY_BUILD OFF)
add_library(kogia_engine_code INTERFACE) # LINK_ONLY has no effect on a direct link
target_link_libraries(kogia_engine_code INTERFACE $<LINK_ONLY:kogia_report>)
target_link_libraries(kogia_core PRIVATE kogia_engine_code)
# Otherwise another module's copy of a library such as fmt could take the place of ours.
target_link_options(kogia_core PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>)

nanobind_add_stub(kogia_python MODULE _core OUTPUT ${package}/_core.pyi PYTHON_PATH ${package}
                  DEPENDS kogia_core)

# Links make the build's python/ a folder to import from.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/kogia kogia/*.py kogia/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(source IN LISTS sources)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/kogia/${source} ${package}/${source} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS kogia_core DESTINATION kogia COMPONENT wheel)
  install(FILES ${package}/_core.pyi DESTINATION kogia COMPONENT wheel)
  install(TARGETS kogia_cli DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
endif()
