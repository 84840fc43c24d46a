# Streams, signals and progress, apart from the commands so that tests can link them.
set(headers ${PROJECT_BINARY_DIR}/layers/cli)
kogia_link_headers(${headers})
add_library(kogia_console STATIC background_writer.cc progress_line.cc signals.cc table.cc
                                 terminal.cc text.cc)
kogia_settings(kogia_console)
target_include_directories(kogia_console PUBLIC ${headers})
# The engine's code without its headers: commands see only include/kogia and base.
target_link_libraries(kogia_console PUBLIC kogia_base fmt::fmt
                      PRIVATE PkgConfig::utf8proc INTERFACE $<LINK_ONLY:kogia_report>
                      $<LINK_ONLY:kogia_convert>)

add_executable(kogia_cli
  input.cc job.cc line_editor.cc main.cc terminal_mode_guard.cc think_level.cc commands/bench.cc
  commands/cache.cc commands/chat.cc commands/chat_model.cc commands/chat_view.cc
  commands/compare.cc commands/conversation_file.cc commands/convert.cc commands/embed.cc
  commands/eval.cc commands/generate.cc commands/inspect.cc commands/plan.cc commands/plan_gpu.cc
  commands/plan_ranks.cc commands/pull.cc commands/reward_command.cc commands/score.cc
  commands/serve.cc commands/tokenize.cc commands/train.cc commands/training_progress.cc
  flags/arguments.cc flags/common_flags.cc flags/flags.cc flags/running_flags.cc
  flags/tool_flags.cc flags/training_flags.cc)
kogia_settings(kogia_cli)
kogia_cold(kogia_cli)
set_target_properties(kogia_cli PROPERTIES OUTPUT_NAME kogia
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_definitions(kogia_cli PRIVATE KOGIA_VERSION="${PROJECT_VERSION}")
target_link_libraries(kogia_cli PRIVATE kogia_console kogia_server CLI11::CLI11 nlohmann_json::nlohmann_json
                                        PkgConfig::libedit)
# It runs once, and CLI11 is slow to optimise.
set_source_files_properties(flags/flags.cc PROPERTIES COMPILE_OPTIONS -O0)
