kogia_layer(data
  SOURCES data_files.cc
  USES text)
