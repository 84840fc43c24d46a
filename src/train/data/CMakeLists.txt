kogia_layer(data
  SOURCES bpe_trainer.cc corpus.cc data_files.cc documents.cc held_out_lines.cc line_reader.cc
          merges.cc scratch_file.cc split.cc
  USES text)
