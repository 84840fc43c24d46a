# Streams, signals and progress, apart from the commands so that tests can link them.
set(headers ${PROJECT_BINARY_DIR}/layers/cli)
file(MAKE_DIRECTORY ${headers})
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${headers}/cli SYMBOLIC)
add_library(kogia_console STATIC background_writer.cc progress_line.cc signals.cc table.cc
                                 terminal.cc text.cc)
kogia_settings(kogia_console)
target_include_directories(kogia_console PUBLIC ${headers})
# The engine's code without its headers: commands see only include/kogia and base.
target_link_libraries(kogia_console PUBLIC kogia_base fmt::fmt
                      PRIVATE PkgConfig::utf8proc INTERFACE $<LINK_ONLY:kogia_report>
                      $<LINK_ONLY:kogia_convert>)

add_executable(kogia_cli
  arguments.cc bench.cc cache.cc chat.cc chat_model.cc chat_view.cc common_flags.cc compare.cc
  conversation_file.cc convert.cc embed.cc flags.cc generate.cc input.cc inspect.cc job.cc
  json_text.cc line_editor.cc main.cc plan.cc plan_gpu.cc plan_ranks.cc pull.cc running_flags.cc
  score.cc serve.cc terminal_loan.cc tokenize.cc tool_flags.cc train.cc training_flags.cc
  training_progress.cc)
kogia_settings(kogia_cli)
kogia_cold(kogia_cli)
set_target_properties(kogia_cli PROPERTIES OUTPUT_NAME kogia
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_definitions(kogia_cli PRIVATE KOGIA_VERSION="${PROJECT_VERSION}")
target_link_libraries(kogia_cli PRIVATE kogia_console kogia_server CLI11::CLI11 nlohmann_json::nlohmann_json
                                        PkgConfig::libedit)
# It runs once, and CLI11 is slow to optimise.
set_source_files_properties(flags.cc PROPERTIES COMPILE_OPTIONS -O0)
