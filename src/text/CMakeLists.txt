kogia_layer(text
  SOURCES added_tokens.cc bpe.cc byte_alphabet.cc pattern.cc pattern_syntax.cc pre_tokenizer.cc
          text_stream.cc tokenizer.cc tokenizer_file.cc tokenizer_json.cc unicode.cc utf8.cc
          vocabulary.cc
  USES base
  LIBRARIES PkgConfig::pcre2 PkgConfig::utf8proc)
