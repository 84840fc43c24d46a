kogia_test(text tokenizer_test.cc)
