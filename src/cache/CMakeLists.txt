kogia_layer(cache
  SOURCES cache_size.cc disk_store.cc file_hashes.cc host_page_pool.cc sequence_cache.cc
          stored_history.cc
  USES tensor)
