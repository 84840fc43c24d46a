# These run the real program, so they do not link it as `kogia_test` would.
kogia_test_program(cli_test command_fixture.cc cache_test.cc chat_test.cc commands_test.cc
                   console_test.cc convert_test.cc finetune_test.cc gguf_test.cc gpu_test.cc
                   input_test.cc process.cc ranks_test.cc stalled_log_test.cc streams_test.cc
                   train_test.cc train_ranks_test.cc ../hub/mock_hub.cc)
add_dependencies(cli_test kogia_cli)
target_compile_definitions(cli_test PRIVATE KOGIA_PROGRAM="$<TARGET_FILE:kogia_cli>"
                           KOGIA_MPIRUN="${kogia_mpirun}" KOGIA_EMULATOR="${kogia_emulator}")
if(kogia_emulator)
  add_dependencies(cli_test emulated_cuda)
endif()
target_link_libraries(cli_test PRIVATE kogia_console kogia_hub)
gtest_discover_tests(cli_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES LABELS cli)
