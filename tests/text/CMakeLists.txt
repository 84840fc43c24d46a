kogia_test(text gguf_test.cc python_literals_test.cc stop_strings_test.cc tokenizer_test.cc)
