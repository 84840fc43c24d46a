kogia_layer(data
  SOURCES bpe_trainer.cc corpus.cc data_files.cc data_stream.cc documents.cc examples.cc
          held_out_lines.cc line_reader.cc merges.cc plain_template.cc row_tokens.cc rows.cc
          scratch_file.cc split.cc
  USES chat
  LIBRARIES LibArchive::LibArchive)
