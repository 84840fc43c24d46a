kogia_layer(cache SOURCES sequence_cache.cc USES tensor)
