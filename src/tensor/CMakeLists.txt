kogia_layer(tensor SOURCES arena.cc numbers.cc weight.cc USES base)
target_compile_definitions(kogia_tensor PRIVATE $<$<BOOL:${KOGIA_SANITIZE}>:KOGIA_SANITIZE>)
