# libFuzzer comes with clang. `scripts/test fuzz` builds and runs this.
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  add_executable(fuzzer EXCLUDE_FROM_ALL cache_fuzzer.cc gguf_fuzzer.cc gguf_tokenizer_fuzzer.cc
                 lark_fuzzer.cc python_literals_fuzzer.cc
                 reply_fuzzer.cc rows_fuzzer.cc safetensors_fuzzer.cc schema_fuzzer.cc
                 targets.cc template_fuzzer.cc)
  kogia_settings(fuzzer)
  set_target_properties(fuzzer PROPERTIES UNITY_BUILD ON)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  target_link_libraries(fuzzer PRIVATE kogia_cache kogia_chat kogia_data kogia_test_support)
endif()
