kogia_layer(text
  SOURCES chat_template.cc encoder_texts.cc python_literals.cc stop_strings.cc unicode.cc utf8.cc
          tokenizer/added_tokens.cc tokenizer/bpe.cc tokenizer/byte_alphabet.cc
          tokenizer/files/gguf_splits.cc tokenizer/files/tiktoken.cc
          tokenizer/files/tokenizer_file.cc tokenizer/files/tokenizer_gguf.cc
          tokenizer/files/tokenizer_json.cc tokenizer/files/tokenizer_source.cc
          tokenizer/files/tokenizer_writer.cc tokenizer/pattern.cc tokenizer/pattern_syntax.cc
          tokenizer/pre_tokenizer.cc tokenizer/text_stream.cc tokenizer/token_map.cc
          tokenizer/tokenizer.cc tokenizer/vocabulary.cc
  USES io
  LIBRARIES PkgConfig::pcre2 PkgConfig::utf8proc)
