kogia_layer(base
  SOURCES ascii.cc digest.cc file_access.cc file_kind.cc file_watch.cc files.cc json.cc mapping.cc
          open_file.cc ordered_json.cc output.cc parse_double.cc private_files.cc python_escape.cc
          resources.cc spill_file.cc staging.cc streamed_reads.cc thread_pool.cc topology.cc
  LIBRARIES fmt::fmt nlohmann_json::nlohmann_json OpenSSL::Crypto PkgConfig::hwloc Threads::Threads)
