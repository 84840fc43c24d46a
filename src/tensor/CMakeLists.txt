kogia_layer(tensor SOURCES numbers.cc weight.cc USES base)
