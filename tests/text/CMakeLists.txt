kogia_test(text gguf_test.cc tokenizer_test.cc)
